"""Hashes: of all that a part's results depend on besides the batch, and of a tensor."""

from __future__ import annotations

import functools
import hashlib
import sys
import zlib
from collections.abc import Mapping, Set
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from monkeyrun.graph.part import Part

# A part computes the same under any name, and whatever its section says about training it.
_INCIDENTAL = ("name", "settings", "_lenders")


def fingerprint(value: object) -> str:
    """Covers each attribute of each object that can be reached, and the file that has its class.

    An object's own `fingerprint` stands for its attributes. What cannot be looked into counts by
    its `repr`, so that at worst equal things get different hashes.
    """
    hasher = _Hasher()
    hasher.add(value)
    return hasher.digest.hexdigest()[:32]


def checksum(tensor: Tensor) -> int:
    """A CRC of a contiguous tensor on the CPU, which shows damage to a file."""
    kind = zlib.crc32(f"{tensor.dtype}{list(tensor.shape)}".encode())
    return zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, kind)


class _Hasher:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}

    def _note(self, *facts: object) -> None:
        self.digest.update(repr(facts).encode())

    def add(self, value: Any) -> None:
        if isinstance(value, Tensor):
            self._note(value.dtype, value.shape)
            self.add(value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note(value.dtype, value.shape)
            self.digest.update(np.ascontiguousarray(value).data)
        elif isinstance(value, list) and all(type(item) is str for item in value):
            self._note(value)
        elif isinstance(value, list | tuple | np.ndarray):
            self._note(len(value))
            for item in value:
                self.add(item)
        elif isinstance(value, Mapping):
            self.add(list(value.items()))
        elif isinstance(value, Set):
            self._note(sorted(map(repr, value)))
        elif isinstance(value, str | bytes | int | float | None):
            self._note(value)
        elif id(value) in self._seen:
            self._note("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value  # held, or its id could be used again
            self.add(_contents(value))


def _contents(value: Any) -> object:
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return _source(value.__module__), value.__code__, value.__defaults__, held
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, ModuleType):
        return _source(value.__name__)
    if isinstance(value, type):
        return [(_source(kind.__module__), kind.__qualname__) for kind in value.__mro__]
    if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, ModuleType | None):
        return value.__qualname__
    if isinstance(own := getattr(value, "fingerprint", None), str):
        weights = [*value.parameters(), *value.buffers()] if isinstance(value, nn.Module) else []
        return type(value), own, weights
    if not getattr(value, "__dict__", None):
        return type(value), repr(value)
    skipped = ["training"] * isinstance(value, nn.Module) + [*_INCIDENTAL] * isinstance(value, Part)
    return type(value), {key: item for key, item in vars(value).items() if key not in skipped}


@functools.cache
def _source(module: str) -> list[str]:
    """The version of the module's package, and a hash of its file.

    A user's module has no version to stand for what it imports, so all of the user's files count.
    """
    version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
    modules = filter(_is_the_users, list(sys.modules)) if _is_the_users(module) else [module]
    files = (path.read_bytes() for path in map(_file, modules) if path.is_file())
    return [str(version), *sorted({hashlib.sha256(text).hexdigest() for text in files})]


def _is_the_users(module: str) -> bool:
    package = module.partition(".")[0]
    is_installed = any(part.endswith("-packages") for part in _file(module).parts)
    return not (is_installed or package == "monkeyrun" or package in sys.stdlib_module_names)


def _file(module: str) -> Path:
    return Path(getattr(sys.modules.get(module), "__dict__", {}).get("__file__") or "")
