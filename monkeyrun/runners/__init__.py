"""Each runner turns what a part computes into an output series, and reports losses."""

from monkeyrun.runners.base_runner import Runner
from monkeyrun.runners.beamsearch_runner import BeamSearchRunner, beam_search_runner_range
from monkeyrun.runners.label_runner import LabelRunner
from monkeyrun.runners.logits_runner import LogitsRunner
from monkeyrun.runners.plain_runner import PlainRunner
from monkeyrun.runners.probe_runner import ProbeRunner
from monkeyrun.runners.regression_runner import RegressionRunner
from monkeyrun.runners.runner import GreedyRunner
from monkeyrun.runners.saliency_runner import SaliencyRunner
from monkeyrun.runners.sampling_runner import SamplingRunner
from monkeyrun.runners.word_alignment_runner import WordAlignmentRunner
from monkeyrun.runners.xent_runner import XentRunner

__all__ = [
    "BeamSearchRunner",
    "GreedyRunner",
    "LabelRunner",
    "LogitsRunner",
    "PlainRunner",
    "ProbeRunner",
    "RegressionRunner",
    "Runner",
    "SaliencyRunner",
    "SamplingRunner",
    "WordAlignmentRunner",
    "XentRunner",
    "beam_search_runner_range",
]
