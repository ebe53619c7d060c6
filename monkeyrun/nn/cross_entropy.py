"""The output layer and its loss as one operation."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    label_smoothing: float = 0.0,
) -> Tensor:
    logits = functional.linear(hidden, weight, bias).float()
    return functional.cross_entropy(
        logits, targets, reduction="none", label_smoothing=label_smoothing
    )
