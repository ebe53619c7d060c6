"""A whole recurrent layer as one operation, around a time loop in C++ or on Triton kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from monkeyrun.nn import cells
from monkeyrun.nn.cell_tape import CellTape
from monkeyrun.nn.cells import State, Sweep
from monkeyrun.nn.fused import Backward, Outputs, fused
from monkeyrun.nn.native.product import multiply
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import Mode


class Track(NamedTuple):
    """One direction of a time loop. Going backward, the state and the outputs are gradients."""

    tape: CellTape
    state: State  # the loop advances it in place
    outputs: Tensor  # (tokens, h)


# Called with the packing, the directions, `truncate`, and whether this is the backward pass.
TimeLoop = Callable[[Packing, list[Track], int, bool], None]


def run_layer(
    loop: TimeLoop, mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Tensor, list[State]]:
    """As `cells.run_layer`."""
    kernel = partial(_kernel, loop)
    outputs, *finals = fused(definition, kernel, mode, truncate, packing, inputs, sweeps)
    return outputs, paired(finals)


def paired(parts: Sequence[Tensor]) -> list[State]:
    return list(map(State, parts[::2], parts[1::2]))


def definition(*arguments: Any) -> Outputs:
    """`cells.run_layer` with flat results: the outputs, then each direction's final h and c."""
    outputs, finals = cells.run_layer(*arguments)
    return outputs, *(part for final in finals for part in final)


def _kernel(
    loop: TimeLoop, mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Outputs, Backward]:
    tapes = [CellTape(mode, sweep.weights, sweep.masks, inputs) for sweep in sweeps]

    def run(states: list[State], outputs: Tensor, backward: bool) -> list[State]:
        states = [State(copy_of(h), copy_of(c)) for h, c in states]
        tracks = list(map(Track, tapes, states, outputs.chunk(len(tapes), 1)))
        loop(packing, tracks, truncate, backward)
        return states

    def backward(d_outputs: Tensor, *d_finals: Tensor) -> list[Any]:
        d_states = run(paired(d_finals), d_outputs, backward=True)
        d_inputs = None
        for tape in tapes:
            d_product = tape.input.backward()
            if inputs.requires_grad:
                d_inputs = multiply(d_product, tape.input.weight, d_inputs, out=d_inputs)
        d_sweeps = [(tape.gradients(), None, d) for tape, d in zip(tapes, d_states, strict=True)]
        return [None, None, None, d_inputs, d_sweeps]

    for tape in tapes:
        tape.input.forward()
    outputs = inputs.new_empty(len(inputs), len(tapes) * tapes[0].h_size)
    finals = run([sweep.state for sweep in sweeps], outputs, backward=False)
    return (outputs, *(part for final in finals for part in final)), backward


def copy_of(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
