"""torch's optimizers, driven by explicit gradients, schedules and per-part rates."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from monkeyrun.autodiff import IndexedSlices
from monkeyrun.errors import UserError
from monkeyrun.functions import Schedule
from monkeyrun.graph.part import OptimizerFactory
from monkeyrun.trainers.gradients import Gradient

_ADAMS = (torch.optim.Adam, torch.optim.AdamW)
_IMPLEMENTATION_KEYS = {"fused", "foreach", "differentiable", "capturable"}


class Optimizer:
    """The state of one optimizer section, for whichever trainers and parts name it."""

    def __init__(self, factory: OptimizerFactory) -> None:
        self._factory = factory
        self._given = getattr(factory, "keywords", {})
        self.schedule: Schedule | None = rate if callable(rate := self._given.get("lr")) else None
        self._names: dict[Tensor, str] = {}
        self._scales: dict[float, list[Tensor]] = {}
        self._built: torch.optim.Optimizer | None = None

    def manage(self, name: str, parameter: nn.Parameter, rate_scale: float) -> None:
        if parameter not in self._names:
            self._names[parameter] = name
            self._scales.setdefault(rate_scale, []).append(parameter)

    @property
    def _torch(self) -> torch.optim.Optimizer:
        if self._built is None:
            self._built = self._build()
        return self._built

    def _build(self) -> torch.optim.Optimizer:
        options: dict[str, Any] = {"lr": 1.0} if self.schedule else {}
        # Not the other fused optimizers: SGD's fails when a parameter gets its first gradient late.
        is_adam = getattr(self._factory, "func", self._factory) in _ADAMS
        if is_adam and _IMPLEMENTATION_KEYS.isdisjoint(self._given):
            options["fused"] = True
        try:
            return self._factory([{"params": p} for p in self._scales.values()], **options)
        except (ValueError, TypeError) as error:
            raise UserError(f"the optimizer cannot be made: {error}", "mend its section") from error

    def check(self) -> None:
        """Raises now what would otherwise stop the first update."""
        closure = inspect.signature(self._torch.step).parameters.get("closure")
        needs_closure = closure is not None and closure.default is closure.empty
        if needs_closure or isinstance(self._torch, torch.optim.SparseAdam):
            raise UserError(
                f"{type(self._torch).__name__} cannot update from one dense gradient",
                "use another optimizer; each of them is lazy where sparse_gradients is set",
            )

    def rate(self, step: int) -> float:
        """The learning rate of the update that follows `step` others."""
        return float(self.schedule(step) if self.schedule else self._torch.defaults["lr"])

    def apply(self, gradients: Mapping[Tensor, Gradient], step: int) -> None:
        """Updates the parameters that have a gradient, and no others."""
        for scale, group in zip(self._scales, self._torch.param_groups, strict=True):
            group["lr"] = self.rate(step) * scale
        with ExitStack() as stack:
            for parameter, gradient in gradients.items():
                if isinstance(gradient, Tensor):
                    parameter.grad = gradient
                elif self._torch.state.get(parameter) is None:  # its state is made at full size
                    parameter.grad = gradient.to_dense()
                else:
                    stack.enter_context(self._narrowed(parameter, gradient))
            self._torch.step()
            for parameter in gradients:
                parameter.grad = None
                self._torch.state.setdefault(parameter, {})

    @contextmanager
    def _narrowed(self, parameter: Tensor, gradient: IndexedSlices) -> Iterator[None]:
        """Shows the optimizer only the touched rows of a table and of its state: a lazy update."""
        rows, table, state = gradient.indices, parameter.data, self._torch.state[parameter]
        by_row = {k: v for k, v in state.items() if getattr(v, "shape", ())[:1] == table.shape[:1]}
        state.update({key: whole[rows] for key, whole in by_row.items()})
        parameter.data, parameter.grad = table[rows], gradient.values.contiguous()
        try:
            yield
        finally:
            parameter.data = table.index_copy_(0, rows, parameter.data)
            state.update({k: whole.index_copy_(0, rows, state[k]) for k, whole in by_row.items()})

    def state_dict(self) -> dict[str, Any]:
        """Each parameter's state by its name. Rates and the like always come from the INI."""
        return {self._names[parameter]: dict(own) for parameter, own in self._torch.state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        names = [self._names[p] for group in self._torch.param_groups for p in group["params"]]
        by_index = {index: state[name] for index, name in enumerate(names) if name in state}
        self._torch.load_state_dict(self._torch.state_dict() | {"state": by_index})
