"""Dropout whose masks are a function of one seed."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """Inverted dropout. `rate` is the probability of a zero."""
    if not training or rate == 0:
        return x
    return x * draw_mask(x.shape, rate, x, global_seed())


def global_seed() -> int:
    """One draw from torch's global generator."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def draw_mask(shape: Sequence[int], rate: float, like: Tensor, seed: int) -> Tensor:
    generator = torch.Generator(like.device).manual_seed(seed)
    kept = torch.rand(shape, generator=generator, device=like.device) >= rate
    return kept.to(like.dtype) / (1 - rate)
