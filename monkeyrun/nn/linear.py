"""A dense layer on the fastest matrix product at hand."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`: (..., input) to (..., output)."""
    return functional.linear(x, weight, bias)
