"""The keys that a section takes, read off the signature of its class."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import torch

from monkeyrun.graph.part import Part, PartSettings


class Schema:
    """The signature of a class or function, as a section sees it.

    An optimizer lacks its parameters when its section is built, and an initializer its tensor. Such
    a section is `deferred`: it gives a partial call.
    """

    def __init__(self, target: Callable[..., Any]) -> None:
        self.target = target
        parameters = _parameters(target)
        is_optimizer = isinstance(target, type) and issubclass(target, torch.optim.Optimizer)
        self.deferred = is_optimizer or [p.name for p in parameters[:1]] == ["tensor"]
        self.open_ended = any(p.kind is Parameter.VAR_KEYWORD for p in parameters)
        self.own = {
            p.name: p.replace(annotation=Any) if is_optimizer and p.name == "lr" else p
            for p in parameters[self.deferred :]
            if p.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
        }
        result = target if isinstance(target, type) else _hints(target).get("return")
        known = isinstance(result, type) and result is not Any
        self.result: type | None = functools.partial if self.deferred else result if known else None
        self.is_part = self.result is not None and issubclass(self.result, Part)
        self.common = {p.name: p for p in _parameters(PartSettings)} if self.is_part else {}
        self.keys = self.common | self.own

    def required(self) -> list[str]:
        """The keys without a default. The section's own name stands in for `name`."""
        return [k for k, p in self.own.items() if p.default is Parameter.empty and k != "name"]

    def annotation(self, key: str) -> Any:
        return self.keys[key].annotation if key in self.keys else Any


def _parameters(target: Callable[..., Any]) -> list[Parameter]:
    try:
        parameters = inspect.signature(target).parameters.values()
    except ValueError:  # a built-in without a signature checks its own arguments
        return [Parameter("arguments", Parameter.VAR_KEYWORD)]
    hints = _hints(target)
    return [p.replace(annotation=hints.get(p.name, Any)) for p in parameters]


def _hints(target: Any) -> dict[str, Any]:
    annotated = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
    try:
        return typing.get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError, AttributeError):  # names imported for type checkers only
        return {}
