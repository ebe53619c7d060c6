"""A longer sequence of narrower states."""

from torch import Tensor

from monkeyrun.bounds import Size
from monkeyrun.errors import UserError
from monkeyrun.functions import identity
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.nn.layers import MLP, Activation


class SequenceSplitter(TemporalStateful):
    """Cuts each state, after an optional projection, into `factor` successive states."""

    def __init__(
        self,
        parent: TemporalStateful,
        factor: Size,
        projection_size: Size | None = None,
        projection_activation: Activation | None = None,
    ) -> None:
        super().__init__()
        if projection_activation and not projection_size:
            raise UserError("projection_activation has no projection", "set projection_size")
        self.parent = parent
        self.factor = factor
        sizes = [projection_size] if projection_size else []
        self.projection = MLP(parent.dimension, sizes, projection_activation or identity)
        self.dimension, remainder = divmod(self.projection.output_size, factor)
        if remainder:
            cause = f"factor does not divide the width of {self.projection.output_size}"
            raise UserError(cause, "set projection_size to a multiple of it", key="factor")

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        states: Tensor = self.projection(self.parent.temporal_states(run))
        return states.reshape(len(states), -1, self.dimension)

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return self.parent.temporal_mask(run).repeat_interleave(self.factor, 1)

    def lengths(self, run: Run) -> Tensor:
        return self.parent.lengths(run) * self.factor
