"""Chooses what runs a recurrent layer."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.nn import cells, fused_layer
from monkeyrun.nn.cells import State, Sweep
from monkeyrun.nn.gpu import cudnn
from monkeyrun.nn.gpu.trial import matches_definition
from monkeyrun.nn.native import library, recurrence
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.parameters import beyond_torch
from monkeyrun.nn.spec import Backend, Mode, RNNSpec

log = logging.getLogger(__name__)

RunLayer = Callable[[Mode, int, Packing, Tensor, list[Sweep]], tuple[Tensor, list[State]]]

_LARGE_STEP = 48  # rows


class Choice(NamedTuple):
    name: str
    run_layer: RunLayer  # as cells.run_layer

    def step(self, mode: Mode, inputs: Tensor, sweep: Sweep) -> tuple[Tensor, State]:
        """As `cells.step`. Setting up a time loop for one step pays only for a large one."""
        weights, masks, state = sweep
        if self.run_layer is _native and len(inputs) >= _LARGE_STEP:
            output, (state,) = _native(mode, 0, _one_step(len(inputs)), inputs, [sweep])
            return output, state
        extras = (weights.weight_hr, weights.gain_hh, *masks)
        if self.name == "torch" or mode == "gru_reset_before" or any(x is not None for x in extras):
            return cells.step(mode, weights, masks, inputs, state)
        stock_cell = getattr(torch, f"{mode}_cell")
        if mode == "lstm":
            state = State(*stock_cell(inputs, state, *weights[:4]))
        else:
            state = State(stock_cell(inputs, state.h, *weights[:4]), state.c)
        return state.h, state


def choose(spec: RNNSpec, device: torch.device, dtype: torch.dtype, carry: bool = False) -> Choice:
    """The named back end, or the first that can serve. `carry`: whether there is such a mask."""
    backend = spec.backend
    if backend == "auto":
        backend = _first_able(spec, device, dtype, carry)
    elif obstacle := _obstacle(backend, spec, device, dtype, carry):
        raise _refusal(backend, obstacle)
    if backend == "native":
        return Choice(f"native ({library.instruction_set()})", _native)
    runners: dict[str, RunLayer] = {"cudnn": cudnn.run_layer, "triton": _triton}
    return Choice(backend, runners.get(backend, cells.run_layer))


def check_options(spec: RNNSpec) -> None:
    """Raises if the named back end could serve on no device."""
    if spec.backend == "cudnn" and (obstacle := _beyond_cudnn(spec)):
        raise _refusal("cudnn", obstacle)


def _refusal(backend: Backend, obstacle: str) -> UserError:
    return UserError(f"the {backend} back end {obstacle}", 'use backend="auto"', key="backend")


def _first_able(spec: RNNSpec, device: torch.device, dtype: torch.dtype, carry: bool) -> Backend:
    if device.type != "cuda":
        return "torch" if _obstacle("native", spec, device, dtype, carry) else "native"
    if not _obstacle("cudnn", spec, device, dtype, carry):
        return "cudnn"
    if _obstacle("triton", spec, device, dtype, carry):
        return "torch"
    return "triton" if _triton_is_trusted(spec, device) else "torch"


def _obstacle(
    backend: Backend, spec: RNNSpec, device: torch.device, dtype: torch.dtype, carry: bool
) -> str | None:
    """Why the back end cannot serve, if it cannot."""
    if backend == "torch":
        return None
    interpreted = backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    needed = "cpu" if backend == "native" else "cuda"
    if device.type != needed and not interpreted:
        return f"runs on {needed}, not on {device.type}"
    if dtype != torch.float32 and (backend, dtype) != ("cudnn", torch.float16):
        return f"does not compute in {dtype}"
    if torch._C._are_functorch_transforms_active():
        return "cannot run under the transforms of torch.func"
    if backend == "native":
        return None if library.load() else "needs the compiled kernels, which are not loaded"
    if backend == "triton":
        return None if _has_triton() else "needs the package triton, of the extra gpu"
    if not (torch.backends.cudnn.enabled and torch.backends.cudnn.is_available()):
        return "needs cuDNN, which torch lacks or has switched off"
    return "cannot drop out a decoder's state" if carry else _beyond_cudnn(spec)


def _beyond_cudnn(spec: RNNSpec) -> str | None:
    lacking = beyond_torch(spec)
    return f"has no {' or '.join(lacking)}" if lacking else None


_native: RunLayer = partial(fused_layer.run_layer, recurrence.time_loop)


def _triton(
    mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Tensor, list[State]]:
    from monkeyrun.nn.gpu.recurrence import time_loop

    return fused_layer.run_layer(time_loop, mode, truncate, packing, inputs, sweeps)


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


@cache
def _triton_is_trusted(spec: RNNSpec, device: torch.device) -> bool:
    """Tries the kernels once per kind of cell and device, since they are compiled there."""
    try:
        if matches_definition(_triton, spec, device):
            return True
        problem = "their results differ from those of torch ops"
    except Exception as error:  # a missing compiler or an old GPU shows in many ways
        problem = f"{type(error).__name__}: {error}"
    log.warning("The Triton kernels are not used on %s, torch ops are: %s", device, problem)
    return False


@lru_cache(maxsize=1024)
def _one_step(batch: int) -> Packing:
    return Packing(torch.ones(batch, dtype=torch.int64, device="cpu"), "cpu")
