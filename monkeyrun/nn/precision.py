"""Keeps autocast away from the ops that compute in their parameters' dtype."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def autocasting(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


@contextmanager
def precision_of(like: Tensor) -> Iterator[Callable[[Tensor], Tensor]]:
    """Suspends autocast, and gives the cast that undoes it. Without autocast nothing is cast."""
    if autocasting(like.device):
        with torch.autocast(like.device.type, enabled=False):
            yield lambda tensor: tensor.to(like.dtype)
    else:
        yield lambda tensor: tensor
