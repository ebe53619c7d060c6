"""Perplexity."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monkeyrun.evaluators.average import numbers
from monkeyrun.evaluators.evaluator import Evaluator


class PerplexityEvaluator(Evaluator):
    """e to the mean of `XentRunner`'s token cross-entropies. The references are not used."""

    higher_is_better = False

    def score_batch(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        xents = numbers(hypotheses, self.name)
        with np.errstate(over="ignore"):
            return float(np.exp(xents.mean())) if len(xents) else math.nan
