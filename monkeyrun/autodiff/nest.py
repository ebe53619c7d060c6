"""Tensors nested in lists, tuples and dictionaries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import Tensor


def flatten(nested: Any) -> list[Any]:
    """The leaves. Those of a dictionary come by key, so that equal keys pair up."""
    if _is_leaf(nested):
        return [nested]
    if isinstance(nested, Mapping):
        nested = [nested[key] for key in sorted(nested, key=str)]
    return [leaf for member in nested for leaf in flatten(member)]


def map_leaves(function: Callable[[Any], Any], nested: Any) -> Any:
    """The same structure with new leaves. An iterator, such as `parameters()`, becomes a list."""
    if _is_leaf(nested):
        return function(nested)
    if isinstance(nested, Mapping):
        return {key: map_leaves(function, member) for key, member in nested.items()}
    members = [map_leaves(function, member) for member in nested]
    if isinstance(nested, tuple):
        return getattr(nested, "_make", tuple)(members)
    return members


def _is_leaf(value: Any) -> bool:
    is_array = isinstance(value, Tensor | str | bytes) or hasattr(value, "__array__")
    return is_array or not isinstance(value, Iterable)
