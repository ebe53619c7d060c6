"""Holds an INI's values against a constructor's annotations."""

from __future__ import annotations

import collections.abc
import inspect
import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

from monkeyrun.bounds import Bounds

_SEQUENCES = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
_NAMES = {
    int: "a whole number",
    float: "a number",
    str: "a string in quotes",
    bool: "True or False",
    type(None): "None",
}


@dataclass(frozen=True)
class Unbuilt:
    """What a section will build: an instance of `kind`, if that is known.

    A function's result is not `exact`: it may be of any class derived from `kind`.
    """

    kind: type | None = None
    exact: bool = True


def accepts(annotation: Any, value: object) -> bool:
    """Whether the value may fit. What cannot be checked is taken to fit."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation in (Any, inspect.Parameter.empty) or _may_be(origin, value):
        return True
    if origin is Annotated:
        return accepts(arguments[0], value) and _within(arguments[1], value)
    if origin in (typing.Union, types.UnionType):
        return any(accepts(option, value) for option in arguments)
    if origin is Literal:
        return any(type(option) is _kind(value) and option == value for option in arguments)
    if origin in (*_SEQUENCES, tuple) and not isinstance(value, Unbuilt):
        return isinstance(value, list | tuple) and _accepts_items(origin, arguments, value)
    if origin is collections.abc.Callable:
        return _is_function(value)
    if not isinstance(origin, type):
        return True
    if getattr(origin, "_is_protocol", False):
        is_checkable = getattr(origin, "_is_runtime_protocol", False)
        return not is_checkable or isinstance(value, (Unbuilt, origin))
    if _kind(value) is bool:
        return origin in (bool, object)
    return issubclass(_kind(value), (int, float) if origin is float else origin)


def _may_be(origin: object, value: object) -> bool:
    """Whether only the built object will tell."""
    if not isinstance(value, Unbuilt):
        return False
    if value.kind in (None, object):
        return True
    return not value.exact and value.kind in getattr(origin, "__mro__", ())


def _is_function(value: object) -> bool:
    """A class whose instances can be called, such as an evaluator's, was meant to be built."""
    if isinstance(value, Unbuilt):
        return "__call__" in dir(value.kind)
    return callable(value) and not (isinstance(value, type) and "__call__" in dir(value))


def _within(bounds: object, value: object) -> bool:
    if isinstance(bounds, Bounds) and isinstance(value, int | float):
        return bounds.low <= value < bounds.high
    return True


def _kind(value: object) -> type:
    if isinstance(value, Unbuilt) and value.kind:
        return value.kind
    return str if isinstance(value, str) else type(value)


def _accepts_items(origin: Any, arguments: tuple[Any, ...], items: typing.Sequence[object]) -> bool:
    if origin is tuple and arguments and arguments[-1] is not ...:
        return len(items) == len(arguments) and all(map(accepts, arguments, items))
    return not arguments or all(accepts(arguments[0], item) for item in items)


def describe(annotation: Any) -> str:
    """An annotation in the words of the INI language."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        bounds = arguments[1]
        return bounds.description if isinstance(bounds, Bounds) else describe(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(map(describe, arguments)))
    if origin is Literal:
        return " or ".join(f'"{a}"' if isinstance(a, str) else str(a) for a in arguments)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return f"({', '.join(map(describe, arguments))})"
    if origin in (*_SEQUENCES, tuple):
        return f"[{describe(arguments[0])}, ...]" if arguments else "a list"
    if origin is collections.abc.Callable:
        return "a function"
    if annotation in (Any, inspect.Parameter.empty):
        return "anything"
    name = getattr(origin, "__name__", str(origin))
    return _NAMES.get(origin, f"{'an' if name[0] in 'AEIO' else 'a'} {name}")


def is_asset(annotation: Any) -> bool:
    """Whether the annotation has `files.Asset` anywhere in it."""
    arguments = get_args(annotation)
    return (get_origin(annotation) is Annotated and "asset" in arguments[1:]) or any(
        is_asset(argument) for argument in arguments
    )
