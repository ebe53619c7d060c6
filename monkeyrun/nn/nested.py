"""Tensors inside tuples and lists. Every fused operation walks these, so `None` costs no call."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

T = TypeVar("T")


def map_tensors(function: Callable[[Tensor], Tensor], value: T) -> T:
    """The same structure, with `function` applied to each tensor in it."""
    result: Any = value
    if isinstance(value, (tuple, list)):
        items = [item if item is None else map_tensors(function, item) for item in value]
        result = getattr(value, "_make", type(value))(items)
    elif isinstance(value, Tensor):
        result = function(value)
    return result  # type: ignore[no-any-return]


def tensors_in(value: object) -> list[Tensor]:
    """In the order in which `map_tensors` visits them."""
    if isinstance(value, (tuple, list)):
        return [tensor for item in value if item is not None for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []
