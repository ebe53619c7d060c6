"""The arithmetic of a set of gradients, dense or sparse."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from monkeyrun.autodiff import IndexedSlices, aggregate_indexed_slices_gradients
from monkeyrun.trainers.group import Group

Gradient = Tensor | IndexedSlices


class Gradients:
    """The gradient of each parameter that has one. It owns them, and works on them in place."""

    def __init__(self, pairs: Iterable[tuple[Tensor, Gradient | None]] = ()) -> None:
        self.of: dict[Tensor, Gradient] = {
            parameter: gradient if isinstance(gradient, Tensor) else gradient.coalesce()
            for parameter, gradient in pairs
            if gradient is not None
        }

    def add(self, other: Gradients) -> None:
        for parameter, gradient in other.of.items():
            own = self.of.setdefault(parameter, gradient)
            if own is not gradient:
                self.of[parameter] = _sum([own, gradient])

    def scale(self, factor: float) -> None:
        if self.of and factor != 1:
            torch._foreach_mul_(self.values(), factor)

    def values(self) -> list[Tensor]:
        """The dense gradients, and the rows of the sparse ones."""
        return [g if isinstance(g, Tensor) else g.values for g in self.of.values()]

    def sum_over(self, group: Group, parameters: Sequence[Tensor]) -> None:
        """Adds up all processes' gradients. A process may lack some, or all."""
        if group.size == 1:
            return
        own = [self.of.get(parameter) for parameter in parameters]
        flags = group.add([isinstance(g, kind) for g in own for kind in (Tensor, IndexedSlices)])
        self.of = {}
        for parameter, g, dense, sparse in zip(
            parameters, own, flags[::2], flags[1::2], strict=True
        ):
            if dense:
                self.of[parameter] = g if isinstance(g, Tensor) else _dense(g, parameter)
            elif sparse and not isinstance(g, Tensor):
                pieces = group.gather(None if g is None else _moved(g, "cpu"))
                self.of[parameter] = _sum([_moved(p, parameter.device) for p in pieces if p])
        group.add_in_place([g for g in self.of.values() if isinstance(g, Tensor)])

    def regularize(
        self, l1_weights: Mapping[Tensor, float], l2_weights: Mapping[Tensor, float]
    ) -> None:
        """Adds the gradient of l1·Σ|θ| + l2·Σθ². To a sparse one, for its rows alone."""
        for (parameter, gradient), values in zip(self.of.items(), self.values(), strict=True):
            l1, l2 = l1_weights.get(parameter), l2_weights.get(parameter)
            if l1 or l2:
                theta = parameter.detach()
                theta = theta if isinstance(gradient, Tensor) else theta[gradient.indices]
                if l1:
                    values.add_(theta.sign(), alpha=l1)
                if l2:
                    values.add_(theta, alpha=2 * l2)

    def norms(self) -> Tensor:
        """(gradients,)"""
        return torch.stack(torch._foreach_norm(self.values()))

    def clip(self, norms: Tensor, each: float | None, together: float | None) -> None:
        """Limits the norm of each gradient, and then that of all together."""
        if each is None and together is None:
            return
        factors = torch.ones_like(norms) if each is None else each / norms.clamp(min=each)
        if together is not None:
            factors *= together / (norms * factors).norm().clamp(min=together)
        # Reading the factors costs a CPU nothing, and most of them are 1.
        needed = (factors != 1).tolist() if factors.is_cpu else [True] * len(factors)
        for values, factor, is_needed in zip(self.values(), factors, needed, strict=True):
            if is_needed:
                values.mul_(factor)


def _sum(gradients: Sequence[Gradient]) -> Gradient:
    first, *others = gradients
    if isinstance(first, Tensor) and len(others) == 1 and isinstance(others[0], Tensor):
        return first.add_(others[0])
    total = aggregate_indexed_slices_gradients(list(gradients))
    assert total is not None
    return total if isinstance(total, Tensor) else total.coalesce()


def _dense(slices: IndexedSlices | None, parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if slices is None else slices.to_dense()


def _moved(slices: IndexedSlices, device: torch.device | str) -> IndexedSlices:
    return IndexedSlices(slices.values.to(device), slices.indices.to(device), slices.dense_shape)
