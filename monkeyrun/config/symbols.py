"""Finds what a dotted name stands for."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from monkeyrun import trust
from monkeyrun.errors import UserError, suggest

# What an INI file may name without the prefix `monkeyrun.`. None of it runs code that it is given.
PACKAGES = frozenset(
    "attention dataset decoders encoders evaluators functions model nn processors readers "
    "runners trainers util vocabulary writers".split()
)

_TORCH_MODULES = ("torch.optim", "torch.nn.init", "torch.nn.functional", "torch.nn")
_ACTIVATIONS = frozenset(
    "abs celu elu erf exp gelu glu hardsigmoid hardswish hardtanh identity leakyrelu logsigmoid "
    "logsoftmax mish relu relu6 selu sigmoid silu sin softmax softplus softsign square tanh "
    "tanhshrink".split()
)


class UnknownSymbolError(UserError):
    """The name stands for nothing."""


def resolve(path: str, *, trusted: bool = True) -> Any:
    """The object at `path`: monkeyrun's own, or else one of any importable module.

    Unless `trusted`, nothing outside monkeyrun is imported or handed out, but for torch's
    activations, initializers, optimizers and dtypes.
    """
    names = path.removeprefix("monkeyrun.").split(".")
    if names[0] in PACKAGES:
        try:
            found = _follow(["monkeyrun", *names], own_modules_only=not trusted)
        except UnknownSymbolError as error:
            if trusted and _has_module(path):  # the user's own, named like one of ours
                with suppress(UnknownSymbolError):
                    return _users(path)
            raise UnknownSymbolError(f"there is no {path}", error.fix) from None
        else:
            if trusted or _is_for_ini_files(found):
                return found
            raise _untrusted(path)
    if trusted:
        return _users(path)
    if path.rpartition(".")[0] in ("numpy", "torch", *_TORCH_MODULES):
        found = _follow(path.split("."))
        if _is_harmless(path, found):
            return found
    raise _untrusted(path)


def is_ours(path: str) -> bool:
    """Whether it names something of monkeyrun's. Nothing else is imported to find out."""
    names = path.removeprefix("monkeyrun.").split(".")
    with suppress(UserError):
        return names[0] in PACKAGES and _follow(["monkeyrun", *names]) is not None
    return False


def looks_like_code(path: str) -> bool:
    """Whether a dotted word is a symbol, not a file's name. `train.txt` must not run `train.py`."""
    return not Path(path).exists() and (is_ours(path) or _has_module(path))


def _has_module(path: str) -> bool:
    """Whether the path starts with a module outside monkeyrun. A folder of data is none."""
    names = path.split(".")
    spec = None if names[0] in sys.modules else importlib.util.find_spec(names[0])
    if (spec and spec.origin) or getattr(sys.modules.get(names[0]), "__file__", None):
        return True
    stems = (Path(root, *names[:n]) for root in ["", *sys.path] for n in range(1, len(names)))
    return any(Path(f"{stem}.py").is_file() or (stem / "__init__.py").is_file() for stem in stems)


def _users(path: str) -> Any:
    if "" not in sys.path:  # a user's modules lie in the working directory
        sys.path.append("")
    importlib.invalidate_caches()
    return _follow(path.split("."))


def _follow(names: list[str], *, own_modules_only: bool = False) -> Any:
    found: Any = None
    for length, name in enumerate(names, 1):
        if own_modules_only and found is not None and not _is_own_module(found):
            raise _untrusted(".".join(names[1:]))
        is_package = found is None or hasattr(found, "__path__")
        # `dataset.load` may be a function and a module. A longer path goes on through the module.
        if is_package and (length < len(names) or not hasattr(found, name)):
            module = _import(".".join(names[:length]))
            if module is not None:
                found = module
                continue
        if found is None or not hasattr(found, name):
            raise UnknownSymbolError(f"there is no {'.'.join(names)}", _fix(found, names, length))
        found = getattr(found, name)
    return found


def _import(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            return None
        raise UserError(f"importing {name} failed: {type(error).__name__}: {error}") from error


def _fix(parent: Any, names: list[str], length: int) -> str:
    if parent is None:
        near = suggest(names[0], PACKAGES | {"torch"})
        own = "put your module in the working directory or on PYTHONPATH; text goes in quotes"
        return near if near.endswith("?") else own
    known = {name for name in dir(parent) if not name.startswith("_")}
    if _is_own_module(parent):
        known = {name for name in known if _is_for_ini_files(getattr(parent, name))}
        modules = pkgutil.iter_modules(getattr(parent, "__path__", []))
        known |= {module.name for module in modules}
    return suggest(names[length - 1], known)[:300]


def _is_own_module(found: object) -> bool:
    return isinstance(found, ModuleType) and found.__name__.split(".")[0] == "monkeyrun"


def _is_for_ini_files(found: object) -> bool:
    """Whether it was defined in one of `PACKAGES`, and not just imported there."""
    home = str(getattr(found, "__module__", "")).split(".")
    internal = home[:2] == ["monkeyrun", "nn"] and getattr(found, "__name__", "") != "RNNSpec"
    return home[0] == "monkeyrun" and not PACKAGES.isdisjoint(home[1:2]) and not internal


def _is_harmless(path: str, found: object) -> bool:
    module, _, name = path.rpartition(".")
    if isinstance(found, type) and issubclass(found, torch.optim.Optimizer | np.number):
        return True
    if module == "torch.nn.init":
        return getattr(found, "__module__", "") == module and name.endswith("_")
    is_activation = module != "numpy" and name.replace("_", "").lower() in _ACTIVATIONS
    return is_activation or isinstance(found, torch.dtype)


def _untrusted(path: str) -> UserError:
    return trust.refusal(f"{path} is not part of monkeyrun")
