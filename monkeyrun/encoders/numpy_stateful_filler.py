"""Parts whose states are arrays from the data, such as features made elsewhere."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from monkeyrun.bounds import Count, Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import read_arrays
from monkeyrun.model.stateful import SpatialStatefulWithOutput, Stateful, TemporalStateful
from monkeyrun.nn.layers import MLP, Dense, length_mask

log = logging.getLogger(__name__)


class StatefulFiller(Stateful):
    """A vector of `dimension` numbers, projected if `output_shape` differs from that."""

    def __init__(self, dimension: Size, data_id: str, output_shape: Size | None = None) -> None:
        super().__init__()
        self.data_id = data_id
        self.input_size = dimension
        self.output_size = output_shape or dimension
        same = self.output_size == dimension
        self.projection = nn.Identity() if same else Dense(dimension, self.output_size)

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        vectors = read_arrays(run.batch, self.data_id, (self.input_size,), "dimension")
        output: Tensor = self.projection(run.tensor(np.stack(vectors)))
        return output


class TemporalFiller(TemporalStateful):
    """Arrays (time, input_size) of any length. As in Neural Monkey, `dropout` has no effect."""

    def __init__(
        self,
        data_id: str,
        input_size: Size,
        max_input_len: Count | None = None,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        self.data_id = data_id
        self.dimension = input_size
        self.max_input_len = max_input_len
        if dropout:
            log.warning("TemporalFiller's dropout has no effect: set it on the part that reads it")

    @once_per_batch
    def _padded(self, run: Run) -> tuple[Tensor, Tensor]:
        arrays = read_arrays(run.batch, self.data_id, (None, self.dimension), "input_size")
        lengths = [len(array[: self.max_input_len]) for array in arrays]
        padded = np.zeros((len(arrays), max(1, *lengths), self.dimension), np.float32)
        for row, array, length in zip(padded, arrays, lengths, strict=True):
            row[:length] = array[:length]
        return run.tensor(padded), torch.tensor(lengths)

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self._padded(run)[0]

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return length_mask(self.lengths(run), self.temporal_states(run).shape[1], run.device)

    def lengths(self, run: Run) -> Tensor:
        return self._padded(run)[1]


class SpatialFiller(SpatialStatefulWithOutput):
    """Arrays (height, width, channels), optionally projected. The output is the cells' mean."""

    def __init__(
        self,
        input_shape: Sequence[Size],
        data_id: str,
        projection_dim: Size | None = None,
        ff_hidden_dim: Size | None = None,
    ) -> None:
        super().__init__()
        if len(input_shape) != 3:
            raise UserError("input_shape must be [height, width, channels]")
        if ff_hidden_dim and not projection_dim:
            raise UserError("ff_hidden_dim needs a projection after it", "set projection_dim")
        self.data_id = data_id
        self.input_shape = tuple(input_shape)
        self.hidden = MLP(input_shape[2], [ff_hidden_dim] if ff_hidden_dim else [], torch.relu)
        width = self.hidden.output_size
        self.projection = Dense(width, projection_dim) if projection_dim else nn.Identity()
        self.dimension = self.output_size = projection_dim or width

    @once_per_batch
    def spatial_states(self, run: Run) -> Tensor:
        maps = read_arrays(run.batch, self.data_id, self.input_shape, "input_shape")
        states: Tensor = self.projection(self.hidden(run.tensor(np.stack(maps))))
        return states

    @once_per_batch
    def spatial_mask(self, run: Run) -> Tensor:
        return torch.ones(len(run.batch), *self.input_shape[:2], device=run.device)

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self.spatial_states(run).mean((1, 2))
