import pytest

from monkeyrun.decoders import LayerProbes
from monkeyrun.encoders import SentenceEncoder
from monkeyrun.runners import ProbeRunner
from monkeyrun.testing import check_part
from monkeyrun.vocabulary import Vocabulary
from tests.model.harness import TAGS, WORDS, run_of

EXAMPLES = {"words": ["abc", "d"], "tags": ["xxx", "y"], "control": ["011", "0"]}
EXAMPLES = {name: list(map(list, items)) for name, items in EXAMPLES.items()}


@pytest.fixture
def probes():
    encoder = SentenceEncoder(WORDS, "words", 4, 3)
    return LayerProbes(encoder, TAGS, "tags", Vocabulary("01"), "control", 3)


def test_rules(probes):
    check_part(probes, EXAMPLES)


def test_each_probe_is_scored_against_its_own_labels(probes):
    for labeler, label in zip([*probes.probes, *probes.controls], "xy10", strict=True):
        labeler.output.bias.data[labeler.vocabulary.index(label)] = 100
    runner = ProbeRunner("tags", probes)
    losses = runner.losses([(probes, run_of(probes, examples=EXAMPLES))])
    scores = {
        n: float(loss.total) / loss.size for n, loss in zip(runner.loss_names, losses, strict=True)
    }
    assert scores == {
        "accuracy": 0.5,
        "layer0": 0.75,
        "layer0_control": 0.5,
        "layer0_selectivity": 0.25,
        "layer1": 0.25,
        "layer1_control": 0.5,
        "layer1_selectivity": -0.25,
    }
