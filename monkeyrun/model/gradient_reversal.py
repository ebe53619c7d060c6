"""Views that negate the gradient, for adversarial training (Ganin and Lempitsky 2015)."""

from typing import Any, cast

import torch
from torch import Tensor

from monkeyrun.graph import Run
from monkeyrun.model.stateful import SpatialStateful, Stateful, TemporalStateful
from monkeyrun.model.view import OfGrid, OfOutput, OfSequence, View


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return -gradient


class ReversalView(View):
    """Negates the gradient."""

    def redirect_gradient(self, tensor: Tensor, run: Run) -> Tensor:
        return cast(Tensor, _Reverse.apply(tensor))  # type: ignore[no-untyped-call]


class StatefulView(ReversalView, OfOutput):
    """Shows a part's output, and passes the gradient back negated."""

    def __init__(self, reversed_object: Stateful) -> None:
        super().__init__(reversed_object)


class TemporalStatefulView(ReversalView, OfSequence):
    """Shows a part's sequence of states, and passes the gradient back negated."""

    def __init__(self, reversed_object: TemporalStateful) -> None:
        super().__init__(reversed_object)


class SpatialStatefulView(ReversalView, OfGrid):
    """Shows a part's grid of states, and passes the gradient back negated."""

    def __init__(self, reversed_object: SpatialStateful) -> None:
        super().__init__(reversed_object)
