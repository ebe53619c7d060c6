"""A dense layer on the fastest matrix product at hand."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from monkeyrun.nn.checks import check_tensor
from monkeyrun.nn.fused import Backward, Outputs, fused
from monkeyrun.nn.native import library
from monkeyrun.nn.native.product import is_faster, multiply
from monkeyrun.nn.precision import autocasting


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`: (..., input) to (..., output)."""
    outputs, inputs = weight.shape
    compiled = library.serves(x, weight, bias) and not autocasting(x.device)
    if not (compiled and is_faster(x.shape[:-1].numel(), inputs, outputs)):
        return functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    check_tensor("the input", rows, ("rows", inputs), weight)
    (y,) = fused(_definition, _kernel, rows, weight, bias)
    return y.view(*x.shape[:-1], outputs)


def _definition(x: Tensor, weight: Tensor, bias: Tensor | None) -> Outputs:
    return (functional.linear(x, weight, bias),)


def _kernel(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Outputs, Backward]:
    def backward(d_y: Tensor) -> list[Tensor | None]:
        return [
            multiply(d_y, weight) if x.requires_grad else None,
            multiply(d_y.T, x) if weight.requires_grad else None,
            d_y.sum(0) if bias is not None and bias.requires_grad else None,
        ]

    return (multiply(x, weight.T, bias),), backward
