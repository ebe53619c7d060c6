"""The recurrence in plain torch ops: the definition that every other back end must match."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import GATES, Mode

NORM_EPSILON = 1e-5


class Weights(NamedTuple):
    """One direction of one layer, named and stacked as in torch.nn."""

    weight_ih: Tensor  # (gates * units, input)
    weight_hh: Tensor  # (gates * units, h)
    bias_ih: Tensor  # (gates * units,)
    bias_hh: Tensor  # (gates * units,)
    weight_hr: Tensor | None = None  # (h, units), the projection
    gain_ih: Tensor | None = None  # (gates * units,), with layer norm
    gain_hh: Tensor | None = None  # (gates * units,), with layer norm


class Masks(NamedTuple):
    """A direction's noise. It is drawn beforehand, so that all back ends see the same."""

    recurrent: Tensor | None = None  # (batch, h) scales h where it enters the recurrent product
    zoneout_h: Tensor | None = None  # (tokens, h) the share of the old h that stays
    zoneout_c: Tensor | None = None  # (tokens, units)
    carry: Tensor | None = None  # (tokens, h) scales h on its way to the next step

    def at(self, tokens: slice) -> Masks:
        """The masks of one step."""
        sequences = slice(tokens.stop - tokens.start)
        rows = (sequences, tokens, tokens, tokens)
        return Masks(*(m if m is None else m[at] for m, at in zip(self, rows, strict=True)))


class State(NamedTuple):
    h: Tensor  # (batch, h)
    c: Tensor  # (batch, units) for an LSTM, else (batch, 0)


class Sweep(NamedTuple):
    """What one direction of a layer starts from. Sequences are sorted by length."""

    weights: Weights
    masks: Masks
    state: State


def run_layer(
    mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Tensor, list[State]]:
    """Packed inputs (tokens, input) to outputs (tokens, directions * h) and final states.

    A second sweep runs backwards in time.
    """
    results = [
        _run_sweep(mode, truncate, packing, inputs, sweep, reverse=index == 1)
        for index, sweep in enumerate(sweeps)
    ]
    return torch.cat([outputs for outputs, _ in results], 1), [final for _, final in results]


def _run_sweep(
    mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweep: Sweep, reverse: bool
) -> tuple[Tensor, State]:
    weights, masks, state = sweep
    cell = _Cell(mode, weights)
    from_input = cell.of_input(inputs)
    steps = list(enumerate(packing.by_step(from_input)))
    outputs = []
    for time, step_inputs in reversed(steps) if reverse else steps:
        # The boundary just crossed lies before `time`, or after it when going backwards.
        boundary = time + reverse
        if truncate and boundary % truncate == 0 and 0 < boundary < packing.steps:
            crossing = len(steps[boundary][1])
            state = _replace_rows(state, State(*(s[:crossing].detach() for s in state)))
        running = State(*(s[: len(step_inputs)] for s in state))
        output, new = cell.advance(masks.at(packing.spans[time]), step_inputs, running)
        state = _replace_rows(state, new)
        outputs.append(output)
    no_outputs = from_input[:0, :1] * state.h[:0]  # keeps an empty batch connected to its inputs
    return torch.cat([no_outputs, *(reversed(outputs) if reverse else outputs)]), state


def _replace_rows(state: State, first: State) -> State:
    if len(first.h) == len(state.h):
        return first
    return State(*(torch.cat([a, b[len(a) :]]) for a, b in zip(first, state, strict=True)))


def step(
    mode: Mode, weights: Weights, masks: Masks, inputs: Tensor, state: State
) -> tuple[Tensor, State]:
    """One time step: inputs (batch, input) to the output (batch, h) and the next state."""
    cell = _Cell(mode, weights)
    return cell.advance(masks, cell.of_input(inputs), state)


class _Affine(NamedTuple):
    """A product and a bias for some gates, with layer norm between them if there is a gain."""

    weight: Tensor
    bias: Tensor
    gain: Tensor | None
    units: int

    def __call__(self, x: Tensor) -> Tensor:
        if self.gain is None:
            return functional.linear(x, self.weight, self.bias)
        by_gate = (x @ self.weight.T).view(len(x), len(self.bias) // self.units, self.units)
        normalized = functional.layer_norm(by_gate, [self.units], eps=NORM_EPSILON)
        return normalized.flatten(1) * self.gain + self.bias

    def rows(self, rows: slice) -> _Affine:
        gain = None if self.gain is None else self.gain[rows]
        return _Affine(self.weight[rows], self.bias[rows], gain, self.units)


class _Cell:
    def __init__(self, mode: Mode, weights: Weights) -> None:
        self.mode, self.projection = mode, weights.weight_hr
        self.units = units = len(weights.bias_hh) // len(GATES[mode])
        self.of_input = _Affine(weights.weight_ih, weights.bias_ih, weights.gain_ih, units)
        self.of_h = _Affine(weights.weight_hh, weights.bias_hh, weights.gain_hh, units)
        if mode == "gru_reset_before":
            self.of_reset_h = self.of_h.rows(slice(2 * units, None))
            self.of_h = self.of_h.rows(slice(2 * units))

    def advance(self, masks: Masks, from_input: Tensor, state: State) -> tuple[Tensor, State]:
        """`step`, given the inputs' share (batch, gates * units) of the gates."""
        h, c = self._equations(from_input, state, scale(state.h, masks.recurrent))
        if masks.zoneout_h is not None:
            h = torch.lerp(h, state.h, masks.zoneout_h)
        if masks.zoneout_c is not None:
            c = torch.lerp(c, state.c, masks.zoneout_c)
        return h, State(scale(h, masks.carry), c)

    def _equations(self, from_input: Tensor, state: State, fed: Tensor) -> State:
        """`fed` is h after recurrent dropout."""
        h, c = state
        from_h = self.of_h(fed)
        if self.mode == "lstm":
            i, f, g, o = (from_input + from_h).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            return State(h if self.projection is None else h @ self.projection.T, c)
        if self.mode in ("gru", "gru_reset_before"):
            input_rz, input_n = from_input.tensor_split([2 * self.units], 1)
            h_rz, h_n = from_h.tensor_split([2 * self.units], 1)
            r, z = (input_rz + h_rz).sigmoid().chunk(2, 1)
            n = (input_n + (r * h_n if self.mode == "gru" else self.of_reset_h(r * fed))).tanh()
            return State(n + z * (h - n), c)
        activation = torch.tanh if self.mode == "rnn_tanh" else torch.relu
        return State(activation(from_input + from_h), c)


def scale(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x * mask
