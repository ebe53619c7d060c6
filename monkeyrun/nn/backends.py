"""Chooses what runs a recurrent layer."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from monkeyrun.nn import cells
from monkeyrun.nn.cells import State, Sweep
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import RNNSpec


@dataclass
class TorchBackend:
    spec: RNNSpec
    name = "torch"

    def run_layer(
        self, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
    ) -> tuple[Tensor, list[State]]:
        return cells.run_layer(self.spec.rnn_mode, self.spec.truncate, packing, inputs, sweeps)

    def step(self, inputs: Tensor, sweep: Sweep) -> tuple[Tensor, State]:
        return cells.step(self.spec.rnn_mode, sweep.weights, sweep.masks, inputs, sweep.state)


def check_options(spec: RNNSpec) -> None:
    pass


def choose(spec: RNNSpec, device: torch.device, dtype: torch.dtype) -> TorchBackend:
    return TorchBackend(spec)
