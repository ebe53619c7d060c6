"""The recurrence in plain torch ops: the definition that every other back end must match."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import Mode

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
    from_input = project_inputs(weights, inputs, len(weights.bias_ih) // _units(weights))
    counts = [span.stop - span.start for span in packing.spans]
    steps = list(enumerate(from_input.split(counts))) if counts else []
    outputs = []
    for time, step_inputs in reversed(steps) if reverse else steps:
        # The boundary just crossed lies before `time`, or after it when going backwards.
        boundary = time + reverse
        if truncate and boundary % truncate == 0 and 0 < boundary < packing.steps:
            crossing = counts[boundary]
            state = _replace_rows(state, State(*(s[:crossing].detach() for s in state)))
        running = State(*(s[: len(step_inputs)] for s in state))
        output, new = advance(mode, weights, masks.at(packing.spans[time]), step_inputs, running)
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
    from_input = project_inputs(weights, inputs, len(weights.bias_ih) // _units(weights))
    return advance(mode, weights, masks, from_input, state)


def project_inputs(weights: Weights, inputs: Tensor, gates: int) -> Tensor:
    return _affine(inputs, weights.weight_ih, weights.bias_ih, weights.gain_ih, gates)


def advance(
    mode: Mode, weights: Weights, masks: Masks, from_input: Tensor, state: State
) -> tuple[Tensor, State]:
    """`step`, given the inputs' share (batch, gates * units) of the gates."""
    h, c = _cell(mode, weights, from_input, state, scale(state.h, masks.recurrent))
    if masks.zoneout_h is not None:
        h = torch.lerp(h, state.h, masks.zoneout_h)
    if masks.zoneout_c is not None:
        c = torch.lerp(c, state.c, masks.zoneout_c)
    return h, State(scale(h, masks.carry), c)


def _cell(mode: Mode, weights: Weights, from_input: Tensor, state: State, fed: Tensor) -> State:
    """Each cell's equations. `fed` is h after recurrent dropout."""
    h, c = state
    units = _units(weights)

    def recurrent(vector: Tensor, first: int, gates: int) -> Tensor:
        rows = slice(first * units, (first + gates) * units)
        gain = None if weights.gain_hh is None else weights.gain_hh[rows]
        return _affine(vector, weights.weight_hh[rows], weights.bias_hh[rows], gain, gates)

    if mode == "lstm":
        i, f, g, o = (from_input + recurrent(fed, 0, 4)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        return State(h if weights.weight_hr is None else h @ weights.weight_hr.T, c)
    if mode in ("gru", "gru_reset_before"):
        to_gates, to_candidate = from_input.split([2 * units, units], 1)
        r, z = (to_gates + recurrent(fed, 0, 2)).sigmoid().chunk(2, 1)
        reset = r * recurrent(fed, 2, 1) if mode == "gru" else recurrent(r * fed, 2, 1)
        n = (to_candidate + reset).tanh()
        return State(n + z * (h - n), c)
    activation = torch.tanh if mode == "rnn_tanh" else torch.relu
    return State(activation(from_input + recurrent(fed, 0, 1)), c)


def _affine(x: Tensor, weight: Tensor, bias: Tensor, gain: Tensor | None, gates: int) -> Tensor:
    if gain is None:
        return functional.linear(x, weight, bias)
    by_gate = functional.linear(x, weight).unflatten(1, (gates, -1))
    normalized = functional.layer_norm(by_gate, by_gate.shape[2:], eps=NORM_EPSILON)
    return normalized.flatten(1) * gain + bias


def _units(weights: Weights) -> int:
    return (weights.weight_hh if weights.weight_hr is None else weights.weight_hr).shape[1]


def scale(x: Tensor, mask: Tensor | None) -> Tensor:
    return x if mask is None else x * mask
