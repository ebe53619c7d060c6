"""Gradients that touch only some rows, as those of embeddings do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

_ANY_ROWS = 2**31


@dataclass(frozen=True, eq=False)
class IndexedSlices:
    """A tensor of `dense_shape` to whose row `indices[i]` is added `values[i]`, and zero elsewhere.

    `values` is (n, ...) and `indices` is (n,). An index may repeat.
    """

    values: Tensor
    indices: Tensor
    dense_shape: Sequence[int] | None = None

    @classmethod
    def from_sparse(cls, sparse: Tensor) -> IndexedSlices:
        """The rows of a COO tensor with one sparse dimension."""
        if sparse.requires_grad:  # only the values of a coalesced tensor can be differentiated
            sparse = sparse.coalesce()
            return cls(sparse.values(), sparse.indices()[0], sparse.shape)
        return cls(sparse._values(), sparse._indices()[0], sparse.shape)

    def coalesce(self) -> IndexedSlices:
        """The same sum with unique, sorted indices. Every run adds in the same order."""
        flat = flatten_nested_indexed_slices(self)
        rows = _ANY_ROWS if flat.dense_shape is None else int(flat.dense_shape[0])
        shape = (rows, *flat.values.shape[1:])
        # Coalescing sorts and then sums, where index_add would race on a GPU.
        # Told by its argument check_invariants, torch 2.11 warns that it was not told.
        with torch.sparse.check_sparse_tensor_invariants(False):
            sparse = torch.sparse_coo_tensor(flat.indices[None].long(), flat.values, shape)
        sparse = sparse.coalesce()
        return IndexedSlices(sparse.values(), sparse.indices()[0], flat.dense_shape)

    def to_dense(self) -> Tensor:
        """The tensor that this stands for."""
        rows = self.coalesce()
        if rows.dense_shape is None:
            raise ValueError("IndexedSlices without a dense_shape cannot be made dense")
        zeros = rows.values.new_zeros([int(size) for size in rows.dense_shape])
        return zeros.index_copy_(0, rows.indices, rows.values)


def flatten_nested_indexed_slices(grad: IndexedSlices) -> IndexedSlices:
    """Resolves slices whose values are slices, keeping the innermost values and dense shape."""
    if not isinstance(grad.values, IndexedSlices):
        return grad
    inner = flatten_nested_indexed_slices(grad.values)
    return IndexedSlices(inner.values, grad.indices[inner.indices], inner.dense_shape)


def aggregate_indexed_slices_gradients(
    grads: Sequence[Tensor | IndexedSlices | None],
) -> Tensor | IndexedSlices | None:
    """The sum of the gradients that are not None: dense if any is, else their rows concatenated."""
    present = [grad for grad in grads if grad is not None]
    if len(present) <= 1:
        return present[0] if present else None
    slices = [
        flatten_nested_indexed_slices(grad) for grad in present if isinstance(grad, IndexedSlices)
    ]
    if len(slices) < len(present):
        return reduce(torch.add, (g if isinstance(g, Tensor) else g.to_dense() for g in present))
    return IndexedSlices(
        torch.cat([grad.values for grad in slices]),
        torch.cat([grad.indices for grad in slices]),
        slices[0].dense_shape,
    )
