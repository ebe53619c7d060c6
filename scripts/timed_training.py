"""Runs a toolkit's training command in this process, and times its optimizer steps from outside.

usage: python timed_training.py monkeyrun|eole SECONDS ARGUMENT...

After a warm-up it counts for SECONDS, prints one line of JSON, and exits. Tokens are the real
targets that reach the training loss, `</s>` included.
"""

import json
import os
import resource
import runpy
import sys
import time
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

WARM_UP = 3


class Meter:
    def __init__(self, window: float) -> None:
        self.window = window
        self.tokens = 0
        self.first_update = 0.0
        self.start: tuple[float, float, int] | None = None

    def after_update(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        now = time.time()
        self.first_update = self.first_update or now
        if self.start is None and now - self.first_update >= WARM_UP:
            self.start = now, time.process_time(), self.tokens
        if self.start is None or now - self.start[0] < self.window:
            return
        seconds, cpu, tokens = now - self.start[0], self.start[1], self.start[2]
        result = {
            "tokens_per_second": (self.tokens - tokens) / seconds,
            "cores": (time.process_time() - cpu) / seconds,
            "first_update": self.first_update,
            "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            "parameters": sum(p.numel() for g in optimizer.param_groups for p in g["params"]),
        }
        print(f"\n{json.dumps(result)}", flush=True)
        os._exit(0)


def count_eole(meter: Meter) -> None:
    def counting(loss):
        def counted(input, target, *arguments, **options):
            meter.tokens += input.requires_grad * int((target != options["ignore_index"]).sum())
            return loss(input, target, *arguments, **options)

        return counted

    functional = torch.nn.functional
    functional.cross_entropy = counting(functional.cross_entropy)
    functional.nll_loss = counting(functional.nll_loss)


def count_monkeyrun(meter: Meter) -> None:
    from monkeyrun.trainers.base_trainer import Tally

    add = Tally.add

    def counted(tally, objective, total, size):
        meter.tokens += size
        add(tally, objective, total, size)

    Tally.add = counted


def main() -> None:
    toolkit, meter = sys.argv[1], Meter(float(sys.argv[2]))
    register_optimizer_step_post_hook(meter.after_update)
    sys.argv = [toolkit, *sys.argv[3:]]
    if toolkit == "eole":
        count_eole(meter)
        runpy.run_path(str(Path(sys.executable).with_name("eole")), run_name="__main__")
    else:
        count_monkeyrun(meter)
        runpy.run_module("monkeyrun", run_name="__main__")


if __name__ == "__main__":
    main()
