"""Large matrix products, by whichever of torch and the compiled kernel is faster here."""

from __future__ import annotations

import torch
from torch import Tensor

from monkeyrun.nn.native import library, structs

# Below these, packing the right factor and the call itself cost more than the kernel gains.
_LEAST_ROWS = 12
_LEAST_WORK = 2**20


def is_faster(rows: int, depth: int, columns: int) -> bool:
    """Whether the kernel beats torch at such a product of float32 on the CPU."""
    loaded = library.load()
    large = rows >= _LEAST_ROWS and rows * depth * columns >= _LEAST_WORK
    return large and loaded is not None and loaded.product_is_faster


def multiply(
    left: Tensor, right: Tensor, base: Tensor | None = None, out: Tensor | None = None
) -> Tensor:
    """base + left @ right, outside autograd. `base` is a bias, or `out` itself."""
    (rows, depth), columns = left.shape, right.shape[1]
    if out is None:
        out = left.new_empty(rows, columns)
    if library.serves(left, right) and is_faster(rows, depth, columns):
        return multiply_natively(left, right, base, out)
    if base is None:
        return torch.mm(left, right, out=out)
    return torch.addmm(base, left, right, out=out)


def multiply_natively(left: Tensor, right: Tensor, base: Tensor | None, out: Tensor) -> Tensor:
    """`multiply` by the kernel, for factors that are not empty."""
    (rows, depth), columns = left.shape, right.shape[1]
    fitting = [(columns,), (rows, columns)]
    if (
        len(right) != depth
        or out.shape != fitting[1]
        or not (base is None or base.shape in fitting)
    ):
        raise ValueError(f"cannot multiply {tuple(left.shape)} by {tuple(right.shape)}")
    job = structs.Product(
        left=structs.Factor(left.data_ptr(), left.stride(0), left.stride(1)),
        right=structs.Factor(right.data_ptr(), right.stride(1), right.stride(0)),
        to=out,
        base=base,
        rows=rows,
        columns=columns,
        depth=depth,
    )
    library.call("product", job)
    return out
