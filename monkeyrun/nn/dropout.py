"""Dropout whose masks are a function of one seed."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from monkeyrun.nn.native import library, structs


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Inverted dropout, seeded from torch's global generator. `rate` is the chance of a zero."""
    if not training or rate == 0:
        return x
    if x.is_cpu and 0 < rate < 1 and library.serves():
        return x * draw_mask(x.shape, rate, x, global_seed())
    return functional.dropout(x, rate)


def global_seed() -> int:
    """One draw from torch's global generator."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def draw_mask(shape: Sequence[int], rate: float, like: Tensor, seed: int) -> Tensor:
    """Zeros with probability `rate`, else 1 / (1 - rate), with `like`'s dtype and device."""
    if not 0 <= rate < 1:
        raise ValueError(f"a dropout rate must be at least 0 and below 1, not {rate}")
    mask = like.new_empty(shape, dtype=torch.float32)
    if library.serves(mask):
        job = structs.DropoutMask(mask=mask.view(-1), size=mask.numel(), seed=seed, rate=rate)
        library.call("dropout_mask", job)
    else:
        generator = torch.Generator(like.device).manual_seed(seed)
        mask.bernoulli_(1 - rate, generator=generator).div_(1 - rate)
    return mask.to(like.dtype)
