"""A regressor's numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monkeyrun.decoders.head import Loss, Members
from monkeyrun.decoders.sequence_regressor import SequenceRegressor, squared_error
from monkeyrun.runners.base_runner import Postprocessor, Runner


class RegressionRunner(Runner[SequenceRegressor]):
    """A list of numbers for each example: the mean of an ensemble's."""

    loss_names = ("mse",)

    def __init__(
        self,
        output_series: str,
        decoder: SequenceRegressor,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)

    def outputs(self, members: Members[SequenceRegressor]) -> list[list[float]]:
        return _mean(members).tolist()

    def losses(self, members: Members[SequenceRegressor]) -> Sequence[Loss]:
        return [squared_error(_mean(members), self.part.targets(members[0][1]))]


def _mean(members: Members[SequenceRegressor]) -> Tensor:
    return torch.stack([regressor.predictions(run) for regressor, run in members]).mean(0)
