"""Views that let no gradient through, so that what reads them cannot train what they show."""

from torch import Tensor

from monkeyrun.bounds import Natural
from monkeyrun.graph import Part, Run
from monkeyrun.model.stateful import (
    SpatialStateful,
    SpatialStatefulWithOutput,
    Stateful,
    TemporalStateful,
    TemporalStatefulWithOutput,
)
from monkeyrun.model.view import OfGrid, OfOutput, OfSequence, View


class BlockingView(View):
    """Blocks the gradient: for good, or until the update `unblock_at_step`, counted from 1."""

    def __init__(self, blocked_object: Part, unblock_at_step: int | None) -> None:
        super().__init__(blocked_object)
        self.unblock_at_step = unblock_at_step

    def passes_gradient(self, step: int) -> bool:
        return self.unblock_at_step is not None and step + 1 >= self.unblock_at_step

    def redirect_gradient(self, tensor: Tensor, run: Run) -> Tensor:
        return tensor.detach() if run.plan.blocks(self) else tensor


class StatefulView(BlockingView, OfOutput):
    """Shows a part's output, and passes no gradient back before `unblock_at_step`."""

    def __init__(self, blocked_object: Stateful, unblock_at_step: Natural | None = None) -> None:
        super().__init__(blocked_object, unblock_at_step)


class TemporalStatefulView(BlockingView, OfSequence):
    """Shows a part's sequence of states, and passes no gradient back before `unblock_at_step`."""

    def __init__(
        self, blocked_object: TemporalStateful, unblock_at_step: Natural | None = None
    ) -> None:
        super().__init__(blocked_object, unblock_at_step)


class SpatialStatefulView(BlockingView, OfGrid):
    """Shows a part's grid of states, and passes no gradient back before `unblock_at_step`."""

    def __init__(
        self, blocked_object: SpatialStateful, unblock_at_step: Natural | None = None
    ) -> None:
        super().__init__(blocked_object, unblock_at_step)


class TemporalStatefulWithOutputView(
    BlockingView, OfOutput, OfSequence, TemporalStatefulWithOutput
):
    """Shows a part's sequence and output, and passes no gradient back before `unblock_at_step`."""

    source: TemporalStatefulWithOutput

    def __init__(
        self, blocked_object: TemporalStatefulWithOutput, unblock_at_step: Natural | None = None
    ) -> None:
        super().__init__(blocked_object, unblock_at_step)


class SpatialStatefulWithOutputView(BlockingView, OfOutput, OfGrid, SpatialStatefulWithOutput):
    """Shows a part's grid and output, and passes no gradient back before `unblock_at_step`."""

    source: SpatialStatefulWithOutput

    def __init__(
        self, blocked_object: SpatialStatefulWithOutput, unblock_at_step: Natural | None = None
    ) -> None:
        super().__init__(blocked_object, unblock_at_step)
