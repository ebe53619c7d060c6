#!/usr/bin/env python3
"""Times one bidirectional FusedRNN layer, forward and backward, against torch.nn.

Run it on an idle machine. It prints Markdown tables.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from monkeyrun.nn import FusedRNN


class Shape(NamedTuple):
    batch: int
    time: int
    inputs: int
    units: int


SHAPES = [
    Shape(128, 12, 128, 256),
    Shape(64, 30, 256, 256),
    Shape(64, 35, 512, 512),
    Shape(32, 100, 128, 128),
    Shape(8, 200, 64, 64),
]
SCALED_SHAPE = Shape(32, 30, 128, 128)
CELLS: dict[str, type[nn.GRU | nn.LSTM]] = {"GRU": nn.GRU, "LSTM": nn.LSTM}

Job = Callable[[], object]


def contenders(cell: str, shape: Shape, ragged: bool, device: torch.device) -> tuple[Job, Job]:
    """A training pass of torch.nn and one of FusedRNN, with the same weights and batch."""
    torch.manual_seed(0)
    module = CELLS[cell](shape.inputs, shape.units, batch_first=True, bidirectional=True).to(device)
    rnn = FusedRNN.from_torch(module)
    inputs = torch.randn(shape[:3], device=device, requires_grad=True)
    d_outputs = torch.randn(shape.batch, shape.time, 2 * shape.units, device=device)
    lengths = torch.randint(shape.time // 4, shape.time + 1, (shape.batch,)) if ragged else None

    def stock() -> Tensor:
        if lengths is None:
            outputs: Tensor = module(inputs)[0]
            return outputs
        packed = pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(module(packed)[0], batch_first=True, total_length=shape.time)[0]

    def train(forward: Callable[[], Tensor], network: nn.Module) -> None:
        torch.autograd.grad(forward(), [inputs, *network.parameters()], d_outputs)
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    return partial(train, stock, module), partial(train, lambda: rnn(inputs, lengths)[0], rnn)


def median_seconds(jobs: Sequence[Job], budget: float) -> list[float]:
    """The jobs take turns for about `budget` seconds, and three times at least, after a warm-up."""
    for job in jobs:
        job()
    samples: list[list[float]] = [[] for _ in jobs]
    end = time.perf_counter() + budget
    while len(samples[0]) < 3 or time.perf_counter() < end:
        for job, seconds in zip(jobs, samples, strict=True):
            start = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in samples]


def speed_up(cell: str, shape: Shape, ragged: bool, device: torch.device, budget: float) -> float:
    stock, fused = median_seconds(contenders(cell, shape, ragged, device), budget)
    return stock / fused


def peak_bytes(job: Job, device: torch.device) -> int:
    """The most that the job's own tensors hold at once."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        job()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        job()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events)))


def speed_table(device: torch.device, budget: float = 2, shapes: Sequence[Shape] = SHAPES) -> str:
    """Speed-ups over torch.nn: the ratios of the median times."""
    cases = [(cell, ragged) for cell in CELLS for ragged in (False, True)]
    rows = {
        ", ".join(map(str, shape)): [speed_up(c, shape, r, device, budget) for c, r in cases]
        for shape in shapes
    }
    columns = zip(*rows.values(), strict=True)
    rows["Geometric mean"] = [statistics.geometric_mean(column) for column in columns]
    titles = [f"{cell}, {'ragged' if ragged else 'full'}" for cell, ragged in cases]
    return _table(["Batch, time, input, units", *titles], rows)


def scaling_table(device: torch.device, budget: float = 2, shape: Shape = SCALED_SHAPE) -> str:
    """By what factor FusedRNN's time and memory grow with ten times the length or the batch."""
    rows = {}
    for cell in CELLS:
        for title, axis in [("length", "time"), ("batch", "batch")]:
            larger = shape._replace(**{axis: 10 * getattr(shape, axis)})
            jobs = [contenders(cell, size, False, device)[1] for size in (shape, larger)]
            seconds = median_seconds(jobs, budget)
            memory = [peak_bytes(job, device) for job in jobs]
            rows[f"{cell}, {title}"] = [seconds[1] / seconds[0], memory[1] / memory[0]]
    return _table([f"Ten times larger than {', '.join(map(str, shape))}", "Time", "Memory"], rows)


def _table(header: list[str], rows: dict[str, list[float]]) -> str:
    body = [[title, *(f"{value:.2f}" for value in values)] for title, values in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=2, help="for each figure")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    backend = FusedRNN(1, 1).backend_name(args.device)
    print(f"torch {torch.__version__}, {args.device}, {args.threads} threads, back end {backend}\n")
    print(speed_table(args.device, args.seconds), end="\n\n", flush=True)
    print(scaling_table(args.device, args.seconds))


if __name__ == "__main__":
    main()
