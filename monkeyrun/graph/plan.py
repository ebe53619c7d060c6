"""What follows from a choice of roots, worked out before the first batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from torch import nn

from monkeyrun.graph.model import Model
from monkeyrun.graph.part import Context, Part, inputs_of, walk

LAST_STEP = 2**63
"""By this step, every view that ever opens has opened."""


class Plan:
    """The parts that run for some roots in a context, and which of them record a graph.

    In training, the gradient starts at the roots and stops at each view that blocks it after `step`
    updates. Of the parameters that it reaches, `selects` picks by name those to update. In the
    other contexts nothing is recorded, unless `differentiable` asks for all of it.
    """

    def __init__(
        self,
        model: Model,
        roots: Iterable[Part],
        context: Context,
        *,
        step: int = 0,
        selects: Callable[[str], bool] = lambda name: True,
        differentiable: bool = False,
    ) -> None:
        self.model = model
        self.roots = list(roots)
        self.context = context
        self.step = step
        self.parts = walk(self.roots, inputs_of)
        self.parameters: dict[str, nn.Parameter] = {}
        self.training: set[Part] = set()
        self.recording: set[Part] = set(self.parts) if differentiable else set()
        if context is Context.TRAIN:
            self._follow_gradient(selects)

    def series(self) -> dict[str, Part]:
        """The data series that a batch must have, each with a part that reads it."""
        return {name: part for part in self.parts for name in part.required_series(self.context)}

    def set_modes(self) -> None:
        """Puts the parts that learn into torch's training mode, and takes the others out of it."""
        for part in self.parts:
            if part.training != (part in self.training):
                part.train(not part.training)

    def blocks(self, part: Part) -> bool:
        """Whether the gradient stops at this part."""
        return self.context is Context.TRAIN and not part.passes_gradient(self.step)

    def reached_from(self, roots: Iterable[Part]) -> list[Part]:
        """The parts that the gradient of those roots arrives at."""
        return walk(roots, self._gradient_inputs)

    def _gradient_inputs(self, part: Part) -> list[Part]:
        return [] if self.blocks(part) else inputs_of(part)

    def _follow_gradient(self, selects: Callable[[str], bool]) -> None:
        reached = self.reached_from(self.roots)
        within_reach = {p for part in reached for p in part.parameters() if p.requires_grad}
        self.parameters = {
            name: parameter
            for _, name, parameter in self.model.named_parameters()
            if parameter in within_reach and selects(name)
        }
        updated = set(self.parameters.values())
        for part in reached:  # inputs first
            own = set(part.parameters())
            if own & updated or self.recording.intersection(self._gradient_inputs(part)):
                self.recording.add(part)
            if own & updated or not own:
                self.training.add(part)
