"""A layer's time loop on torch's products and Triton's gate kernels. Not yet run on a GPU.

It follows recurrence.h step for step, on the same tape.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from monkeyrun.nn.cell_tape import CellTape, DenseTape
from monkeyrun.nn.cells import State, scale
from monkeyrun.nn.fused_layer import Track
from monkeyrun.nn.gpu import gates
from monkeyrun.nn.packing import Packing

BLOCK = 256


def time_loop(packing: Packing, tracks: list[Track], truncate: int, backward: bool) -> None:
    with torch.cuda.device_of(tracks[0].outputs):  # Triton launches on the current device
        for direction, track in enumerate(tracks):
            _sweep(packing, track, truncate, backward, descending=(direction == 1) != backward)


def _sweep(packing: Packing, track: Track, truncate: int, backward: bool, descending: bool) -> None:
    steps = list(enumerate(packing.spans))
    for time, tokens in reversed(steps) if descending else steps:
        step = _Step(track.tape, tokens)
        state = State(*(part[: tokens.stop - tokens.start] for part in track.state))
        if not backward:
            track.outputs[tokens] = step.forward(state)
            continue
        cut = truncate > 0 and time > 0 and time % truncate == 0
        if cut and not descending:
            _clear(state)
        step.backward(state, track.outputs[tokens])
        if cut and descending:
            _clear(state)


def _clear(state: State) -> None:
    for part in state:
        part.zero_()


class _Step:
    """One time step of one direction. Every matrix that goes to a kernel is contiguous."""

    def __init__(self, tape: CellTape, tokens: slice) -> None:
        self.tape, self.tokens = tape, tokens
        self.masks = tape.masks.at(tokens)
        self.previous_h = tape.previous_h[tokens]
        self.previous_c = None if tape.previous_c is None else tape.previous_c[tokens]
        self.fed = tape.recurrent.x[tokens]

    def forward(self, state: State) -> Tensor:
        """Advances the state in place, and returns the output."""
        tape, masks = self.tape, self.masks
        self.previous_h.copy_(state.h)
        if masks.recurrent is not None:
            torch.mul(state.h, masks.recurrent, out=self.fed)
        tape.recurrent.forward(self.tokens)
        if self.previous_c is not None:
            output = self._lstm(self.previous_c, state.c)
        elif tape.second:
            output = self._gru(tape.second)
        else:
            output = torch.empty_like(state.h)
            self._launch(gates.plain_forward, output, RELU=tape.mode == "rnn_relu")
        if masks.zoneout_h is not None:
            output = output.lerp(state.h, masks.zoneout_h)
        state.h.copy_(scale(output, masks.carry))
        return output

    def backward(self, d_state: State, d_output: Tensor) -> None:
        """Takes the state's gradient back by one step, in place."""
        tape, masks = self.tape, self.masks
        d_new_h = (scale(d_state.h, masks.carry) + d_output).contiguous()
        if masks.zoneout_h is None:
            d_state.h.zero_()
        else:
            d_new_h -= torch.mul(d_new_h, masks.zoneout_h, out=d_state.h)
        if self.previous_c is not None:
            self._lstm_backward(self.previous_c, d_new_h, d_state.c)
        elif tape.second:
            d_fed = self._gru_backward(tape.second, d_new_h, d_state.h)
            d_state.h.add_(scale(d_fed, masks.recurrent))
        else:
            self._launch(gates.plain_backward, d_new_h, RELU=tape.mode == "rnn_relu")
        d_state.h.add_(scale(self._d_input(tape.recurrent), masks.recurrent))

    def _lstm(self, previous_c: Tensor, c: Tensor) -> Tensor:
        projection = self.tape.second
        hidden = projection.x[self.tokens] if projection else torch.empty_like(c)
        self._launch(gates.lstm_forward, previous_c.copy_(c), c, hidden)
        if self.masks.zoneout_c is not None:
            c.lerp_(previous_c, self.masks.zoneout_c)
        if not projection:
            return hidden
        projection.forward(self.tokens)
        return projection.y[self.tokens]

    def _lstm_backward(self, previous_c: Tensor, d_hidden: Tensor, d_c: Tensor) -> None:
        if projection := self.tape.second:
            projection.y[self.tokens] = d_hidden
            d_hidden = self._d_input(projection)
        d_kept = None if self.masks.zoneout_c is None else d_c * self.masks.zoneout_c
        if d_kept is not None:
            d_c -= d_kept
        self._launch(gates.lstm_backward, previous_c, d_c, d_hidden)
        if d_kept is not None:
            d_c += d_kept

    def _gru(self, candidate: DenseTape) -> Tensor:
        if self.tape.mode == "gru_reset_before":
            self._launch(gates.reset_forward, self.fed, candidate.x[self.tokens], BEFORE=True)
            candidate.forward(self.tokens)
        else:
            candidate.forward(self.tokens)
            product = candidate.y[self.tokens]
            self._launch(gates.reset_forward, product, product, BEFORE=False)
        new_h = torch.empty_like(self.previous_h)
        self._launch(gates.update_forward, self.previous_h, new_h)
        return new_h

    def _gru_backward(self, candidate: DenseTape, d_new_h: Tensor, d_previous_h: Tensor) -> Tensor:
        """Returns the gradient that reaches `fed` through the candidate."""
        self._launch(gates.update_backward, self.previous_h, d_new_h, d_previous_h)
        if self.tape.mode == "gru_reset_before":
            d_fed = self._d_input(candidate)
            self._launch(gates.reset_backward, self.fed, d_fed, BEFORE=True)
            return d_fed
        product = candidate.y[self.tokens]
        self._launch(gates.reset_backward, product, product, BEFORE=False)
        return self._d_input(candidate)

    def _d_input(self, layer: DenseTape) -> Tensor:
        return layer.backward(self.tokens) @ layer.weight

    def _launch(self, kernel: Any, *matrices: Tensor, **constants: bool) -> None:
        rows, units = self.tape.gates[self.tokens], self.tape.units
        grid = (len(rows), (units + BLOCK - 1) // BLOCK)
        kernel[grid](rows, *matrices, units, BLOCK=BLOCK, **constants)
