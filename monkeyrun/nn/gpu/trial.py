"""Compares a back end with the definition, on a small batch made for the purpose."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from monkeyrun.nn import cells
from monkeyrun.nn.cells import Masks, State, Sweep, Weights
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.parameters import block_shapes
from monkeyrun.nn.spec import RNNSpec

_LENGTHS = [3, 0, 1, 3, 2]
_INPUT_SIZE = 7
_TOLERANCE = 1e-2  # of a tensor's norm: room for products in TensorFloat-32


def matches_definition(run_layer: Callable[..., Any], spec: RNNSpec, device: torch.device) -> bool:
    """Whether outputs and gradients agree. The global generators are left alone."""
    # A new thread is free of the caller's no_grad, inference_mode and autocast.
    with ThreadPoolExecutor(1) as thread:
        ours, theirs = thread.map(
            lambda run: _results(run, spec, device), [run_layer, cells.run_layer]
        )
    pairs = zip(ours, theirs, strict=True)
    return all(bool((a - b).norm() <= _TOLERANCE * b.norm() + 1e-5) for a, b in pairs)


def _results(run_layer: Callable[..., Any], spec: RNNSpec, device: torch.device) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    packing = Packing(torch.tensor(_LENGTHS), device)
    c_size = spec.num_units if spec.rnn_mode == "lstm" else 0
    leaves: list[Tensor] = []

    def noise(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32).to(device)

    def leaf(*shape: int) -> Tensor:
        leaves.append(((noise(*shape) - 0.5) / max(1, shape[-1]) ** 0.5).requires_grad_())
        return leaves[-1]

    def sweep() -> Sweep:
        weights = Weights(**{name: leaf(*s) for name, s in block_shapes(spec, _INPUT_SIZE).items()})
        recurrent, zoneout, carry = (
            noise(rows, spec.h_size) for rows in (packing.batch, packing.tokens, packing.tokens)
        )
        masks = Masks(recurrent, zoneout, noise(packing.tokens, c_size), carry)
        return Sweep(
            weights, masks, State(leaf(packing.batch, spec.h_size), leaf(packing.batch, c_size))
        )

    inputs, sweeps = leaf(packing.tokens, _INPUT_SIZE), [sweep(), sweep()]
    outputs, finals = run_layer(spec.rnn_mode, spec.truncate, packing, inputs, sweeps)
    results = [outputs, *(part for final in finals for part in final)]
    loss = torch.stack([(result * noise(*result.shape)).sum() for result in results]).sum()
    return [*results, *torch.autograd.grad(loss, leaves, materialize_grads=True)]
