"""Mean squared errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from monkeyrun.errors import UserError
from monkeyrun.evaluators.evaluator import Evaluator, mean

_Mask = str | float | None


class MeanSquaredErrorEvaluator(Evaluator):
    """The mean over all numbers of the corpus, where the reference is not `mask_symbol`.

    Rows hold numbers or numerals, and each pair of them is cut to the shorter.
    """

    higher_is_better = False

    def __init__(self, name: str | None = None, mask_symbol: str | float | None = None) -> None:
        super().__init__(name)
        self.mask_symbol = mask_symbol

    def score_batch(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        pairs = zip(hypotheses, references, strict=True)
        return mean(error for h, r in pairs for error in _squared_errors(h, r, self.mask_symbol))


class PairwiseMeanSquaredErrorEvaluator(Evaluator):
    """The mean over examples of each one's mean squared error."""

    higher_is_better = False

    def score_instance(self, hypothesis: Any, reference: Any) -> float:
        return mean(_squared_errors(hypothesis, reference, None))


def _squared_errors(hypothesis: Any, reference: Any, mask: _Mask) -> list[float]:
    pairs = zip(np.ravel(hypothesis).tolist(), np.ravel(reference).tolist(), strict=False)
    try:
        errors = [float(h) - float(r) for h, r in pairs if r != mask and float(r) != mask]
    except ValueError as error:
        fix = "use this evaluator on series of numbers"
        raise UserError(f"a squared error needs numbers: {error}", fix) from None
    return [error * error for error in errors]


MSE = MeanSquaredErrorEvaluator()
PairwiseMSE = PairwiseMeanSquaredErrorEvaluator()
