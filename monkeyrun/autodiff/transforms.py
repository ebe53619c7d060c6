"""Functions that turn a function into one that also gives its gradients."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from monkeyrun.autodiff.nest import flatten, map_leaves
from monkeyrun.autodiff.record import is_variable, recording
from monkeyrun.autodiff.tape import GradientTape

Function = Callable[..., Any]
Params = Sequence[int] | Sequence[str] | None


def make_vjp(f: Function, params: Params = None, persistent: bool = True) -> Function:
    """Makes a function that returns `f`'s value and `vjp(dy=None)`, which gives the gradients.

    `params` chooses positional arguments, all by position or all by name; by default, every one.
    """

    def value_and_vjp(*args: Any, **keywords: Any) -> tuple[Any, Function]:
        if keywords:
            raise AssertionError("the function that make_vjp returns takes no keyword arguments")
        arguments, positions = list(args), _positions(f, params, len(args))
        for position in positions:
            arguments[position] = _own_tensor(args[position])
        sources = [arguments[position] for position in positions]
        with GradientTape(persistent) as tape:
            tape.watch(sources)
            value = _checked_value(f, f(*arguments))
        return _for_caller(value), lambda dy=None: tape.gradient(value, sources, dy)

    return value_and_vjp


def val_and_grad_function(f: Function, params: Params = None) -> Function:
    """Makes a function that returns `f`'s value and the list of the chosen arguments' gradients.

    Its only keyword, `dy`, weights the elements of the value. `params` is as in `make_vjp`.
    """

    def value_and_gradients(*args: Any, dy: Any = None, **keywords: Any) -> tuple[Any, list[Any]]:
        if keywords:
            raise ValueError(f"dy is the only keyword argument, not {', '.join(keywords)}")
        value, vjp = make_vjp(f, params, persistent=False)(*args)
        return value, vjp(dy)

    return value_and_gradients


def gradients_function(f: Function, params: Params = None) -> Function:
    """As `val_and_grad_function`, without the value."""
    both = val_and_grad_function(f, params)
    return lambda *args, **keywords: both(*args, **keywords)[1]


def implicit_val_and_grad(f: Function) -> Function:
    """Makes a function that returns `f`'s value and `(gradient, variable)` for each one it used."""

    def value_and_pairs(*args: Any, **keywords: Any) -> tuple[Any, list[tuple[Any, Tensor]]]:
        with GradientTape() as tape, _VariableCollector() as collector:
            value = _checked_value(f, f(*args, **keywords))
        variables = list(collector.variables.values())
        if not variables:
            raise ValueError(f"{_name(f)} used no trainable variable")
        gradients = tape.gradient(value, variables)
        return _for_caller(value), list(zip(gradients, variables, strict=True))

    return value_and_pairs


def implicit_grad(f: Function) -> Function:
    """As `implicit_val_and_grad`, without the value."""
    both = implicit_val_and_grad(f)
    return lambda *args, **keywords: both(*args, **keywords)[1]


class _VariableCollector(TorchFunctionMode):
    """Notes the variables that torch functions are given, also those that the result ignores."""

    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[int, Tensor] = {}

    def __torch_function__(
        self,
        func: Function,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        for argument in [*args, *(kwargs or {}).values()]:
            for leaf in flatten(argument) if isinstance(argument, list | tuple) else [argument]:
                if isinstance(leaf, Tensor) and is_variable(leaf):
                    self.variables.setdefault(id(leaf), leaf)
        return func(*args, **(kwargs or {}))


def _positions(f: Function, params: Params, given: int) -> list[int]:
    if params is None:
        return list(range(given))
    positions = [param for param in params if isinstance(param, int)]
    if positions and len(positions) < len(params):
        raise ValueError(f"params must be all positions or all names, not {params}")
    if len(positions) < len(params):
        names = list(inspect.signature(f).parameters)
        if unknown := [param for param in params if param not in names]:
            raise ValueError(f"{_name(f)} has no argument {unknown[0]}")
        positions = [names.index(str(param)) for param in params]
    if not all(-given <= position < given for position in positions):
        raise ValueError(f"params is {params}, but {_name(f)} was given {given} arguments")
    return positions


def _own_tensor(argument: Any) -> Tensor:
    """A tensor for one argument alone, so that one passed twice gets two partial derivatives."""
    if not isinstance(argument, Tensor):
        return torch.as_tensor(argument)
    return argument.clone() if recording() else argument.detach()


def _checked_value(f: Function, value: Any) -> Any:
    if value is None:
        raise ValueError(f"{_name(f)} returned None, which has no gradient")
    return map_leaves(torch.as_tensor, value)


def _for_caller(value: Any) -> Any:
    """The value without its graph, unless an outer tape needs that."""
    return value if recording() else map_leaves(Tensor.detach, value)


def _name(f: Function) -> str:
    return getattr(f, "__name__", type(f).__name__)
