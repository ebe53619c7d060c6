"""The layout that holds a ragged batch's real tokens and nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


class Packing:
    """Time-major, longest sequence first: each step's tokens belong to a prefix of the sequences.

    Attributes:
        lengths: (batch,) on the CPU, in the batch's own order.
        offsets: (steps + 1,) where each step's tokens start, and their count.
    """

    def __init__(self, lengths: Tensor, device: torch.device | str) -> None:
        if lengths.dim() != 1 or lengths.dtype != torch.int64 or not lengths.is_cpu:
            raise ValueError("lengths must be a vector of int64 on the CPU")
        sizes = np.array(lengths.tolist(), dtype=np.int64)
        if (sizes < 0).any():
            raise ValueError(f"lengths cannot be negative, but one is {sizes.min()}")
        self.lengths = lengths
        self.device = device
        self.batch = len(sizes)
        self.steps = int(sizes.max(initial=0))
        self._order = np.argsort(-sizes, kind="stable")
        running = np.arange(self.steps)[:, None] < sizes[self._order]
        self._times, self._ranks = running.nonzero()
        self.tokens = len(self._times)
        self.offsets = np.concatenate([[0], running.sum(1).cumsum()]).astype(np.int64)
        self._routes: dict[int, tuple[_Route, _Route]] = {}

    @cached_property
    def spans(self) -> list[slice]:
        """Each step's tokens."""
        return [slice(start, stop) for start, stop in pairwise(self.offsets.tolist())]

    @cached_property
    def order(self) -> Tensor:
        """(batch,) the batch's rows, longest first."""
        return self._to_device(self._order)

    @cached_property
    def rank(self) -> Tensor:
        """(batch,) each row's place in `order`."""
        return self._to_device(self._order.argsort())

    def by_step(self, packed: Tensor) -> Sequence[Tensor]:
        """Each step's tokens of (tokens, ...). Unlike slices, these share one backward pass."""
        return packed.split([span.stop - span.start for span in self.spans]) if self.steps else []

    def pack(self, padded: Tensor) -> Tensor:
        """(batch, time, ...) to (tokens, ...)."""
        if padded.dim() < 2 or len(padded) != self.batch:
            raise ValueError(f"expected ({self.batch}, time, ...), got {tuple(padded.shape)}")
        inwards, outwards = self._routes_for(padded.shape[1])
        packed: Tensor = _Move.apply(padded.flatten(0, 1), inwards, outwards)  # type: ignore[no-untyped-call]
        return packed

    def unpack(self, packed: Tensor, time: int) -> Tensor:
        """(tokens, ...) to (batch, time, ...), zero at padding."""
        if len(packed) != self.tokens:
            raise ValueError(f"expected ({self.tokens}, ...), got {tuple(packed.shape)}")
        inwards, outwards = self._routes_for(time)
        padded: Tensor = _Move.apply(packed, outwards, inwards)  # type: ignore[no-untyped-call]
        return padded.view(self.batch, time, *packed.shape[1:])

    def _routes_for(self, time: int) -> tuple[_Route, _Route]:
        if time < self.steps:
            raise ValueError(f"a length of {self.steps} does not fit into {time} time steps")
        if time not in self._routes:
            places = self._order[self._ranks] * time + self._times
            tokens = np.full(self.batch * time, -1)
            tokens[places] = np.arange(self.tokens)
            self._routes[time] = self._route(places), self._route(tokens)
        return self._routes[time]

    def _route(self, sources: NDArray[np.int64]) -> _Route:
        holes = np.flatnonzero(sources < 0)
        return _Route(self._to_device(sources.clip(min=0)), self._to_device(holes))

    def _to_device(self, indices: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(indices).to(self.device, non_blocking=True)


class _Route(NamedTuple):
    sources: Tensor  # for each row of the result, the row that it copies
    holes: Tensor  # the rows of the result that are zero instead


class _Move(torch.autograd.Function):
    """Copies rows one to one, so the gradient is a copy back and needs no scattered sum."""

    generate_vmap_rule = True

    @staticmethod
    def forward(rows: Tensor, there: _Route, back: _Route) -> Tensor:
        if not len(rows):
            return rows.new_zeros(len(there.sources), *rows.shape[1:])
        moved = rows.index_select(0, there.sources)
        return moved.index_fill_(0, there.holes, 0) if len(there.holes) else moved

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, _Route, _Route], output: Tensor) -> None:
        _, ctx.there, ctx.back = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Move.apply(gradient, ctx.back, ctx.there), None, None  # type: ignore[no-untyped-call]
