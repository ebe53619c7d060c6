"""The mean of a numeric output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError
from monkeyrun.evaluators.evaluator import Evaluator, mean


class AverageEvaluator(Evaluator):
    """The mean of all numbers in the hypotheses. The references are not used."""

    def score_batch(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        return mean(numbers(hypotheses, self.name).tolist())


def numbers(rows: Sequence[Any], evaluator: str) -> NDArray[np.float64]:
    """All numbers of the rows, in one vector."""
    try:
        return np.concatenate([np.asarray(row, np.float64).ravel() for row in rows])
    except (ValueError, TypeError) as error:
        fix = "use it on the output of a runner that gives numbers"
        raise UserError(f"{evaluator} needs numbers: {error}", fix) from None
