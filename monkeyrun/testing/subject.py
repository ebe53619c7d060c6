"""A part under test, and ways to run it on other inputs than its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from monkeyrun.attention.base_attention import BaseAttention
from monkeyrun.dataset.batch import Batch
from monkeyrun.dataset.columns import is_text
from monkeyrun.graph import Context, Model, Part, Plan, Run
from monkeyrun.graph.part import inputs_of
from monkeyrun.model.stateful import SpatialStateful, Stateful, TemporalStateful
from monkeyrun.testing.observation import Observation, observe

STATEFUL = (Stateful, TemporalStateful, SpatialStateful)

Inputs = dict[tuple[Part, str], Tensor]
"""What stands in for members of the parts that the checked one reads."""


class Subject:
    """A part in a model of its own, with the examples."""

    def __init__(self, part: Part, examples: dict[str, list[Any]]) -> None:
        if isinstance(part, BaseAttention) and not hasattr(part, "bound_sizes"):
            part.bind(part.context_size, part.context_size)
        self.part, self.model = part, Model([part])
        series = Plan(self.model, [part], Context.EVAL).series()
        if lacking := [name for name in series if name not in examples]:
            raise ValueError(f"the examples lack the series {', '.join(lacking)}")
        self.examples, self.batch = examples, Batch.of(examples)
        lengths = {tuple(map(len, items)) for items in zip(*self.sequences().values(), strict=True)}
        if len(self.batch) < 2 or len(lengths) == 1:
            raise ValueError("padding can be checked only on several examples of unequal length")
        for _, _, parameter in self.model.named_parameters():
            # A zero bias would hide unmasked padding, and put a ReLU right on its kink.
            parameter.detach().add_(0.1 * torch.randn_like(parameter))
        self.first_buffers = {name: buffer.clone() for name, buffer in part.named_buffers()}

    def forget(self) -> None:
        """Loses all that a new process would not have before it loads a checkpoint."""
        for name, buffer in self.part.named_buffers():
            buffer.copy_(self.first_buffers[name])
        for _, _, parameter in self.model.named_parameters():
            parameter.detach().zero_()

    def use_float64(self) -> None:
        self.model.dtype = torch.float64
        for part in self.model.parts:
            part.double()

    def sequences(self) -> dict[str, list[Any]]:
        """The series of text, and those of arrays whose length varies."""
        return {
            name: items
            for name, items in self.examples.items()
            if all(map(is_text, items)) or len({np.shape(item)[:1] for item in items}) > 1
        }

    def run(self, context: Context = Context.EVAL, batch: Batch | None = None) -> Run:
        plan = Plan(self.model, [self.part], context, differentiable=context is Context.EVAL)
        return Run(plan, batch or self.batch)

    def observe(self, batch: Batch | None = None) -> Observation:
        return observe(self.part, self.run(batch=batch))

    def inputs(self, change: Callable[[Tensor, Tensor], Tensor]) -> Inputs:
        """The inputs' results as leaves, after `change` of each and of where it is padding."""
        run, inputs = self.run(), {}
        for source in _sources(self.part):
            for member, (values, mask) in _results(source, run).items():
                inputs[source, member] = change(values.detach(), mask == 0).requires_grad_()
        return inputs

    @contextmanager
    def reading(self, inputs: Inputs) -> Iterator[Run]:
        """A run in which the part reads `inputs`, while the parts before it are undisturbed."""
        run = self.run()
        for source in _sources(self.part):
            observe(source, run)
        with ExitStack() as stack:
            for (source, member), tensor in inputs.items():
                stack.enter_context(patch.object(source, member, lambda run, fixed=tensor: fixed))
            yield run


def _sources(part: Part) -> list[Part]:
    """The parts whose states this one reads, by itself or through its attentions and decoder."""
    found = ([p] if isinstance(p, STATEFUL) else _sources(p) for p in inputs_of(part))
    return list(dict.fromkeys(source for sources in found for source in sources))


def _results(part: Part, run: Run) -> dict[str, tuple[Tensor, Tensor]]:
    """Each member that gives states, with a mask that broadcasts over them."""
    results = {}
    if isinstance(part, Stateful):
        results["output"] = part.output(run), torch.ones(())
    if isinstance(part, TemporalStateful):
        results["temporal_states"] = part.temporal_states(run), part.temporal_mask(run)[..., None]
    if isinstance(part, SpatialStateful):
        results["spatial_states"] = part.spatial_states(run), part.spatial_mask(run)[..., None]
    return results
