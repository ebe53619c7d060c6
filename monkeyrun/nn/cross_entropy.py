"""The output layer and its loss as one operation."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from monkeyrun.nn.checks import check_tensor
from monkeyrun.nn.fused import Backward, Outputs, fused
from monkeyrun.nn.native import library, structs
from monkeyrun.nn.native.product import multiply
from monkeyrun.nn.precision import autocasting


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The losses (tokens,) of the logits `hidden @ weight.T + bias`, in float32 at least.

    Args:
        hidden: (tokens, size)
        weight: (classes, size)
        bias: (classes,)
        targets: (tokens,)
        label_smoothing: the probability that is spread evenly over all classes, as in torch.
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    arguments = (hidden, weight, bias, targets, label_smoothing)
    if not library.serves(hidden, weight, bias) or autocasting(hidden.device):
        return _definition(*arguments)[0]
    _check(hidden, weight, bias, targets)
    return fused(_definition, _kernel, *arguments)[0]


def _check(hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> None:
    classes, size = weight.shape
    check_tensor("hidden", hidden, ("tokens", size), weight)
    if bias is not None:
        check_tensor("bias", bias, (classes,), weight)
    if targets.shape != (len(hidden),) or targets.dtype != torch.int64 or not targets.is_cpu:
        raise ValueError(f"targets must be {len(hidden)} int64 on the CPU, one per token")
    if len(targets) and not 0 <= int(targets.min()) <= int(targets.max()) < classes:
        raise ValueError(f"targets must be at least 0 and below {classes}, the number of classes")


def _definition(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float
) -> Outputs:
    logits = functional.linear(hidden, weight, bias)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    return (functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing),)


def _kernel(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, smoothing: float
) -> tuple[Outputs, Backward]:
    rows = multiply(hidden, weight.T, bias)  # the logits, until each becomes its loss's gradient
    losses = hidden.new_empty(len(hidden))
    job = structs.CrossEntropy(
        logits=rows,
        targets=targets.data_ptr(),
        losses=losses,
        tokens=len(hidden),
        classes=len(weight),
        smoothing=smoothing,
    )
    library.call("cross_entropy_rows", job)

    def backward(d_losses: Tensor) -> list[Tensor | None]:
        # A token's factor goes onto the narrow matrices, which spares the wide one a pass.
        factors = d_losses.unsqueeze(1)
        return [
            multiply(rows, weight).mul_(factors) if hidden.requires_grad else None,
            multiply(rows.T, hidden * factors) if weight.requires_grad else None,
            d_losses @ rows if bias is not None and bias.requires_grad else None,
            None,
            None,
        ]

    return (losses,), backward
