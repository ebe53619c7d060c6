"""Numbers for each example."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from monkeyrun.bounds import Rate, Size
from monkeyrun.decoders.head import Head, Loss, joined_outputs, joined_size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import read_arrays
from monkeyrun.model.stateful import Stateful
from monkeyrun.nn.layers import MLP, Activation, Dense


class SequenceRegressor(Head):
    """Predicts the first `dimension` numbers of an item, by their mean squared error."""

    float32_members = frozenset({"predictions"})  # bf16 has under three digits

    def __init__(
        self,
        encoders: Sequence[Stateful],
        data_id: str,
        layers: Sequence[Size] | None = None,
        activation_fn: Activation = torch.relu,
        dropout: Rate = 0.0,
        dimension: Size = 1,
    ) -> None:
        super().__init__()
        self.encoders = list(encoders)
        self.data_id = data_id
        self.dimension = dimension
        self.mlp = MLP(joined_size(encoders), layers or [], activation_fn, dropout)
        self.output = Dense(self.mlp.output_size, dimension)

    @once_per_batch
    def predictions(self, run: Run) -> Tensor:
        """(batch, dimension)"""
        predictions: Tensor = self.output(self.mlp(joined_outputs(self.encoders, run)))
        return predictions

    @once_per_batch
    def targets(self, run: Run) -> Tensor:
        """(batch, dimension)"""
        items = read_arrays(run.batch, self.data_id, (None,), "dimension")
        for row in (row for row, item in enumerate(items) if len(item) < self.dimension):
            cause = f"{self.data_id} has {len(items[row])} of {self.dimension} numbers here"
            raise UserError(cause, "fill them in", where=run.batch.where(self.data_id, row))
        return run.tensor(np.stack([item[: self.dimension] for item in items]))

    def check_data(self, run: Run) -> None:
        if self.data_id in run.batch:
            self.targets(run)

    @once_per_batch
    def loss(self, run: Run) -> Loss:
        return squared_error(self.predictions(run), self.targets(run))


def squared_error(predictions: Tensor, targets: Tensor) -> Loss:
    return Loss((predictions - targets).square().sum(), targets.numel())
