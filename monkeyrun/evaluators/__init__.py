"""Evaluators, which score a dataset's outputs against its references."""

from monkeyrun.evaluators.accuracy import (
    Accuracy,
    AccuracyEvaluator,
    AccuracySeqLevel,
    AccuracySeqLevelEvaluator,
)
from monkeyrun.evaluators.average import AverageEvaluator
from monkeyrun.evaluators.bleu import BLEU, BLEU1, BLEU4, BLEUEvaluator
from monkeyrun.evaluators.chrf import ChrF3, ChrFEvaluator
from monkeyrun.evaluators.edit_distance import EditDistance, EditDistanceEvaluator
from monkeyrun.evaluators.evaluator import Evaluator, SequenceEvaluator
from monkeyrun.evaluators.f1_bio import BIOF1Score, F1Evaluator
from monkeyrun.evaluators.gleu import GLEUEvaluator
from monkeyrun.evaluators.mse import (
    MSE,
    MeanSquaredErrorEvaluator,
    PairwiseMeanSquaredErrorEvaluator,
    PairwiseMSE,
)
from monkeyrun.evaluators.perplexity import PerplexityEvaluator
from monkeyrun.evaluators.rouge import ROUGE_1, ROUGE_2, ROUGE_L, RougeEvaluator
from monkeyrun.evaluators.sacrebleu import SacreBLEU, SacreBLEUEvaluator
from monkeyrun.evaluators.ter import TER, TEREvaluator
from monkeyrun.evaluators.wer import WER, WEREvaluator

__all__ = [
    "BLEU",
    "BLEU1",
    "BLEU4",
    "MSE",
    "ROUGE_1",
    "ROUGE_2",
    "ROUGE_L",
    "TER",
    "WER",
    "Accuracy",
    "AccuracyEvaluator",
    "AccuracySeqLevel",
    "AccuracySeqLevelEvaluator",
    "AverageEvaluator",
    "BIOF1Score",
    "BLEUEvaluator",
    "ChrF3",
    "ChrFEvaluator",
    "EditDistance",
    "EditDistanceEvaluator",
    "Evaluator",
    "F1Evaluator",
    "GLEUEvaluator",
    "MeanSquaredErrorEvaluator",
    "PairwiseMSE",
    "PairwiseMeanSquaredErrorEvaluator",
    "PerplexityEvaluator",
    "RougeEvaluator",
    "SacreBLEU",
    "SacreBLEUEvaluator",
    "SequenceEvaluator",
    "TEREvaluator",
    "WEREvaluator",
]
