"""What is asked of a tensor before a kernel may see it."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor


def check_tensor(name: str, tensor: Tensor, shape: Sequence[int | str], like: Tensor) -> None:
    """Raises unless it has the shape, where a word is any size, and `like`'s dtype and device."""
    found = tuple(tensor.shape)
    if len(found) != len(shape) or any(
        size != wanted and not isinstance(wanted, str)
        for size, wanted in zip(found, shape, strict=True)
    ):
        raise ValueError(f"{name} has shape {found}, not ({', '.join(map(str, shape))})")
    if tensor.dtype != like.dtype:
        raise ValueError(f"{name} has dtype {tensor.dtype}, but the weights have {like.dtype}")
    if tensor.device != like.device:
        raise ValueError(f"{name} is on device {tensor.device}, but the weights on {like.device}")
