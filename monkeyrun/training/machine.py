"""The device, the threads and the processes that a command computes on."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from monkeyrun.errors import UserError
from monkeyrun.trainers.group import Group

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`. Under torchrun, plain `cuda` is the process's own GPU."""
    kind, colon, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise UserError(f"there is no device {name!r}", "use cpu, cuda or cuda:N")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        cause = f"cannot use cuda:{number}: PyTorch sees {torch.cuda.device_count()} GPUs"
        raise UserError(cause, "use --device cpu, or install a build of PyTorch for your GPU")
    torch.cuda.set_device(number)
    return torch.device(kind, number)


def use_threads(wanted: int | None) -> None:
    """No more threads than this process has cores: spinning for a busy core is very slow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    cores = max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    if wanted is not None and wanted > cores:
        log.info("using %d threads, not %d: this process has no more cores", cores, wanted)
    torch.set_num_threads(min(wanted or torch.get_num_threads(), cores))


def gains_from_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("amx_bf16", "avx512_bf16", "bf16"))


@contextmanager
def joined_processes(device: torch.device) -> Iterator[Group]:
    """The processes that torchrun has started, or this one alone."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Group()
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield Group(dist.new_group(backend="gloo"))
    # Not after a failure: the others may be waiting for us, and only our exit frees them.
    dist.destroy_process_group()
