"""Finds and loads the best compiled library that this processor can run."""

from __future__ import annotations

import ctypes
import logging
import os
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

import torch  # before the library, which then shares torch's OpenMP threads
from torch import Tensor

from monkeyrun.errors import UserError, suggest
from monkeyrun.nn.native import recipe

log = logging.getLogger(__name__)

VARIABLE = "MONKEYRUN_KERNELS"
_TITLES = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "baseline"}


class Library(NamedTuple):
    functions: ctypes.CDLL
    instruction_set: str
    product_is_faster: bool


def instruction_set() -> str | None:
    """That of the library in use ("AVX-512", "AVX2" or "baseline"), or None without one."""
    library = load()
    return library.instruction_set if library else None


def runnable() -> list[str]:
    """The instruction sets that this processor has, best first."""
    names, best = list(recipe.FLAGS), torch.backends.cpu.get_cpu_capability().lower()
    return names[names.index(best) :] if best in names else ["baseline"]


@cache
def load() -> Library | None:
    if forced := os.environ.get(VARIABLE):
        return _load_forced(forced)
    problems = []
    for name in runnable():
        try:
            return _open(_path(name), _TITLES[name])
        except OSError as error:
            problems.append(str(error))
    log.warning(
        "The compiled kernels cannot be used: %s. On the CPU, recurrent layers, attention and "
        "losses run as plain torch ops, several times slower. To build the kernels, install "
        "monkeyrun again where there is a C++17 compiler.",
        problems[0],
    )
    return None


def _load_forced(name: str) -> Library | None:
    if name == "none":
        return None
    if name not in runnable() and not name.endswith(".so"):
        cause = f"{VARIABLE}={name} names no instruction set of this processor"
        raise UserError(cause, suggest(name, [*runnable(), "none"]))
    try:
        return _open(_path(name), _TITLES[name]) if name in _TITLES else _open(Path(name), name)
    except OSError as error:
        raise UserError(f"{VARIABLE}={name}, but {error}", "build the kernels again") from error


def _path(name: str) -> Path:
    """The ending depends on the Python that built it: 3.15 adds the platform."""
    paths = [Path(__file__).with_name(f"_{name}{suffix}") for suffix in EXTENSION_SUFFIXES]
    return next(filter(Path.exists, paths), paths[-1])


def _open(path: Path, title: str) -> Library:
    if not path.exists():
        raise OSError(f"{path.name} was not built")
    functions = ctypes.CDLL(str(path.resolve()))
    functions.source_hash.restype = ctypes.c_int64
    if functions.source_hash() != recipe.source_hash():
        raise OSError(f"{path.name} was built from other sources than the present ones")
    functions.product_is_faster.restype = ctypes.c_bool
    return Library(functions, title, functions.product_is_faster())


def serves(*tensors: Tensor | None) -> bool:
    """Whether the kernels can take these tensors. torch.func's transforms need torch ops."""
    return (
        all(t is None or (t.is_cpu and t.dtype == torch.float32) for t in tensors)
        and not torch._C._are_functorch_transforms_active()
        and load() is not None
    )


def call(kernel: str, arguments: ctypes.Structure) -> None:
    """Runs a kernel without the GIL. The caller keeps the tensors in `arguments` alive."""
    library = load()
    if library is None:
        raise RuntimeError("the compiled kernels are not loaded")
    function = getattr(library.functions, kernel)
    function.restype = ctypes.c_bool
    if not function(ctypes.byref(arguments), ctypes.c_int64(torch.get_num_threads())):
        raise MemoryError(f"not enough memory for the kernel {kernel}")
