"""Accuracy of tokens and of whole sequences."""

from monkeyrun.evaluators.evaluator import Evaluator, SequenceEvaluator


class AccuracyEvaluator(SequenceEvaluator):
    """The share of reference tokens, `mask_symbol` aside, that are predicted at their position."""


class AccuracySeqLevelEvaluator(Evaluator):
    """The share of hypotheses that equal their reference."""


Accuracy = AccuracyEvaluator()
AccuracySeqLevel = AccuracySeqLevelEvaluator()
