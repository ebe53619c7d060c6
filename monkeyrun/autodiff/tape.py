"""The gradient tape."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, Self

import torch
from torch import Tensor

from monkeyrun.autodiff.backward import Backward
from monkeyrun.autodiff.indexed_slices import IndexedSlices
from monkeyrun.autodiff.nest import flatten, map_leaves
from monkeyrun.autodiff.record import Record, is_variable, recording, requiring_grad

Unconnected = Literal["none", "zero"]


class GradientTape:
    """Records the operations inside its `with` block, for gradients to be taken of their results.

    Leaves that require gradients, such as parameters, are watched unless `watch_accessed_variables`
    is off; other tensors need `watch`. Only a `persistent` tape can be asked more than once.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watch_accessed_variables = watch_accessed_variables
        self._record: Record | None = None
        self._block: ExitStack | None = None  # what to undo at the end of the `with` block

    def __enter__(self) -> Self:
        if self._block is not None:
            raise ValueError("the tape is recording already; nest a new GradientTape instead")
        if torch.is_inference_mode_enabled():
            raise RuntimeError("nothing can be recorded in inference mode; use torch.no_grad")
        self._block = ExitStack()
        self._block.enter_context(torch.enable_grad())
        self._record = self._record or Record()
        for tensor in self._record.watched.values():
            self._block.enter_context(requiring_grad(tensor))
        self._record.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._record is not None:
            self._record.stop()
        if self._block is not None:
            self._block.close()
        self._block = None

    def watch(self, tensor: Any) -> None:
        """Traces a tensor, or a nested structure of them, from here on."""
        record = self._record = self._record or Record()
        for leaf in flatten(tensor):
            if not isinstance(leaf, Tensor):
                raise ValueError(f"only tensors can be watched, not {type(leaf).__name__}")
            if _check_differentiable(leaf, "watched tensor"):
                record.watched[id(leaf)] = leaf
                if self._block is not None:
                    self._block.enter_context(requiring_grad(leaf))

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Pauses this tape, and no other."""
        record = self._unspent()
        if not record.active:
            raise ValueError("the tape is not recording")
        record.stop()
        try:
            with torch.set_grad_enabled(torch.is_grad_enabled() and bool(recording())):
                yield
        finally:
            if self._record is record:
                record.start()

    def reset(self) -> None:
        """Forgets all that was recorded and watched, and goes on recording."""
        if self._record is None or not self._record.active:
            raise ValueError("the tape is not recording")
        self._record.stop()
        self._record = Record()
        self._record.start()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Unconnected = "none",
    ) -> Any:
        """The gradients of the sum of all targets' elements, in the structure of `sources`.

        `output_gradients` weights the elements: one tensor, or None for ones, for each target.
        A source that the targets do not depend on gets None, or zeros with `"zero"`. A sparse
        gradient is an `IndexedSlices`. Two sources' dense gradients never share memory.
        """
        zeros = _wants_zeros(unconnected_gradients)
        targets, sources = flatten(_tensors(target, "target")), _tensors(sources, "source")
        weights = _weights(targets, output_gradients)
        found = self._backward(targets, flatten(sources)).gradients(weights)
        storages = {weight.untyped_storage().data_ptr() for weight in weights}

        def result(source: Tensor) -> Tensor | IndexedSlices | None:
            gradient = found.get(id(source))
            if gradient is None:
                return torch.zeros_like(source) if zeros else None
            if gradient.is_sparse and gradient.sparse_dim() == 1:
                return IndexedSlices.from_sparse(gradient)
            return _unshared(gradient.to_dense(), storages)

        return map_leaves(result, sources)

    def jacobian(
        self,
        target: Tensor,
        sources: Any,
        unconnected_gradients: Unconnected = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each source, the derivatives (*target, *source), in the structure of `sources`.

        `parallel_iterations` bounds how many of the target's elements go back together. Without
        `experimental_use_pfor` they go one by one, which needs a persistent tape.
        """
        zeros = _wants_zeros(unconnected_gradients)
        sources = _tensors(sources, "source")
        found = self._rows(target, 0, flatten(sources), parallel_iterations, experimental_use_pfor)

        def result(source: Tensor) -> Tensor | None:
            shape = (*target.shape, *source.shape)
            if id(source) in found:
                return found[id(source)].reshape(shape)
            return source.new_zeros(shape) if zeros else None

        return map_leaves(result, sources)

    def batch_jacobian(
        self,
        target: Tensor,
        source: Tensor,
        unconnected_gradients: Unconnected = "none",
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Tensor:
        """The derivatives (batch, *y, *x) of (batch, *y) by (batch, *x), zero if unconnected.

        Each row of the target must depend on the same row of the source alone.
        """
        _wants_zeros(unconnected_gradients)
        _tensors([target, source], "target or source")
        if min(target.ndim, source.ndim) < 2 or len(target) != len(source):
            raise ValueError(
                "the target and the source need at least two axes, the first of equal size, "
                f"but have the shapes {tuple(target.shape)} and {tuple(source.shape)}"
            )
        found = self._rows(target, 1, [source], parallel_iterations, experimental_use_pfor)
        shape = (*target.shape, *source.shape[1:])
        if id(source) not in found:
            return source.new_zeros(shape)
        return found[id(source)].transpose(0, 1).reshape(shape)

    def _rows(
        self, target: Tensor, axis: int, sources: list[Tensor], chunk: int | None, vectorize: bool
    ) -> dict[int, Tensor]:
        """Gradients (n, *source) of the n elements in the target's axes from `axis` on."""
        if not isinstance(_tensors(target, "target"), Tensor):
            raise TypeError("a Jacobian's target must be one tensor")
        if not vectorize and not self._persistent:
            raise RuntimeError("experimental_use_pfor=False needs GradientTape(persistent=True)")
        backward = self._backward([target], sources)
        shape, parts = target.shape[axis:], []
        size = math.prod(shape)
        elements = torch.arange(size, device=target.device)
        for chosen in elements.split(chunk or max(size, 1)):
            one_hot = (chosen[:, None] == elements).to(target.dtype)
            weights = one_hot.view(len(chosen), *[1] * axis, *shape)
            parts.append(backward.stacked_gradients(weights.expand(-1, *target.shape), vectorize))
        return {key: torch.cat([part[key] for part in parts]) for key in parts[0]}

    def _backward(self, targets: list[Tensor], sources: list[Tensor]) -> Backward:
        record = self._unspent()
        if not self._persistent:
            record.stop()
            self._record = None
        elif record.active:
            warnings.warn(
                "a persistent tape also records a gradient taken inside its block, which costs "
                "time and memory; unless you want higher orders, take it after the block",
                stacklevel=3,
            )
        traced = [source for source in sources if self._traces(record, source)]
        return Backward(record, targets, traced, keep=self._persistent)

    def _traces(self, record: Record, source: Tensor) -> bool:
        if id(source) in record.watched:
            return True
        if source.grad_fn is not None:
            return record.covers(source.grad_fn)
        return self._watch_accessed_variables and is_variable(source)

    def _unspent(self) -> Record:
        if self._record is None:
            raise RuntimeError(
                "the tape was never entered or is spent: "
                "only GradientTape(persistent=True) gives more than one set of gradients"
            )
        return self._record


def _tensors(nested: Any, role: str) -> Any:
    def check(leaf: Any) -> Tensor:
        if not isinstance(leaf, Tensor):
            raise TypeError(f"a {role} must be a tensor, not {type(leaf).__name__}")
        _check_differentiable(leaf, role)
        return leaf

    return map_leaves(check, nested)


def _check_differentiable(tensor: Tensor, role: str) -> bool:
    if tensor.is_floating_point() or tensor.is_complex():
        return True
    warnings.warn(f"a {role} of dtype {tensor.dtype} has no gradient", stacklevel=3)
    return False


def _wants_zeros(unconnected_gradients: str) -> bool:
    if unconnected_gradients not in ("none", "zero"):
        raise ValueError(
            f'unconnected_gradients is "none" or "zero", not {unconnected_gradients!r}'
        )
    return unconnected_gradients == "zero"


def _weights(targets: Sequence[Tensor], output_gradients: Any) -> list[Tensor]:
    given = [None] * len(targets) if output_gradients is None else flatten(output_gradients)
    if len(given) != len(targets):
        raise ValueError(f"there are {len(targets)} targets, but {len(given)} output gradients")
    return [
        torch.ones_like(target)
        if weight is None
        else torch.as_tensor(weight, dtype=target.dtype, device=target.device).expand_as(target)
        for target, weight in zip(targets, given, strict=True)
    ]


def _unshared(gradient: Tensor, storages: set[int]) -> Tensor:
    """Autograd gives both terms of a sum one tensor, which clipping in place would scale twice."""
    gradient = gradient.contiguous()
    address = gradient.untyped_storage().data_ptr()
    if address in storages:
        return gradient.clone()
    storages.add(address)
    return gradient
