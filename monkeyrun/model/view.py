"""Views: the same values as another part, with another gradient in training."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from monkeyrun.graph import Context, Part, Run, once_per_batch
from monkeyrun.model.stateful import Layered, SpatialStateful, Stateful, TemporalStateful
from monkeyrun.nn.layout import Ragged


class View(Part, ABC):
    """What a view does to a tensor. The classes below apply it to one interface each."""

    def __init__(self, source: Part) -> None:
        super().__init__()
        self.source = source

    @abstractmethod
    def redirect_gradient(self, tensor: Tensor, run: Run) -> Tensor:
        """The same values, for training."""

    def seen(self, tensor: Tensor, run: Run) -> Tensor:
        # Outside training, a gradient asks what the output depends on, and gets the true answer.
        return self.redirect_gradient(tensor, run) if run.context is Context.TRAIN else tensor


class OfOutput(View, Stateful):
    source: Stateful

    @property
    def output_size(self) -> int:  # type: ignore[override]
        return self.source.output_size

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self.seen(self.source.output(run), run)


class _OfStates(View, Layered):
    source: Layered

    @property
    def dimension(self) -> int:  # type: ignore[override]
        return self.source.dimension

    @property
    def layer_sizes(self) -> Sequence[int]:  # type: ignore[override]
        return self.source.layer_sizes

    @once_per_batch
    def layer_states(self, run: Run, index: int) -> Tensor:
        return self.seen(self.source.layer_states(run, index), run)


class OfSequence(_OfStates, TemporalStateful):
    source: TemporalStateful

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self.seen(self.source.temporal_states(run), run)

    def temporal_mask(self, run: Run) -> Tensor:
        return self.source.temporal_mask(run).detach()

    def lengths(self, run: Run) -> Tensor:
        return self.source.lengths(run)

    def layout(self, run: Run) -> Ragged:
        return self.source.layout(run)


class OfGrid(_OfStates, SpatialStateful):
    source: SpatialStateful

    @once_per_batch
    def spatial_states(self, run: Run) -> Tensor:
        return self.seen(self.source.spatial_states(run), run)

    def spatial_mask(self, run: Run) -> Tensor:
        return self.source.spatial_mask(run).detach()
