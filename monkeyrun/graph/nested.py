"""Tensors inside tuples and lists."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")


def map_tensors(function: Callable[[Tensor], Tensor], value: T) -> T:
    """The same structure, with `function` applied to each tensor in it."""
    result: Any = value
    if isinstance(value, Tensor):
        result = function(value)
    elif isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        result = getattr(value, "_make", type(value))(items)
    return result  # type: ignore[no-any-return]
