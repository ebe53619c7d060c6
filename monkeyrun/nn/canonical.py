"""cuDNN's canonical weights: one matrix and one bias per gate, in two lists."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.nn.spec import GATES, Direction, InputMode, Mode, RNNSpec, check_size


class Slot(NamedTuple):
    """One canonical tensor, and the rows of the stacked parameter that hold it."""

    name: str
    shape: tuple[int, ...]
    parameter: str
    rows: slice

    @property
    def size(self) -> int:
        return torch.Size(self.shape).numel()


def suffix(layer: int, direction: int) -> str:
    """How torch.nn ends the names of this block's parameters."""
    return f"_l{layer}" + ("_reverse" if direction else "")


def slots(spec: RNNSpec, input_size: int) -> tuple[list[Slot], list[Slot], list[Slot]]:
    """The weights, the biases and layer norm's gains. A skipped input matrix has no elements."""
    check_size("input_size", input_size, 1)
    units, h = spec.num_units, spec.h_size
    weights: list[Slot] = []
    biases: list[Slot] = []
    gains: list[Slot] = []

    def per_gate(role: str, parameter: str, *shape: int) -> Iterator[Slot]:
        for index, gate in enumerate(GATES[spec.rnn_mode]):
            rows = slice(index * units, (index + 1) * units)
            yield Slot(f"{block}.{role}.{gate}", shape, parameter + ending, rows)

    for layer in range(spec.num_layers):
        width = spec.directions * h if layer else input_size
        skipped = layer == 0 and spec.skips_input(input_size)
        for direction in range(spec.directions):
            block = f"l{layer}.{'backward' if direction else 'forward'}"
            ending = suffix(layer, direction)
            weights += per_gate("input_weight", "weight_ih", units, 0 if skipped else width)
            weights += per_gate("recurrent_weight", "weight_hh", units, h)
            if spec.num_proj:
                weights += [Slot(f"{block}.projection", (h, units), "weight_hr" + ending, slice(h))]
            biases += per_gate("input_bias", "bias_ih", units)
            biases += per_gate("recurrent_bias", "bias_hh", units)
            if spec.layer_norm:
                gains += per_gate("input_gain", "gain_ih", units)
                gains += per_gate("recurrent_gain", "gain_hh", units)
    return weights, biases, gains


def checked(kind: str, tensors: Sequence[Tensor], expected: Sequence[Slot]) -> list[Tensor]:
    """The list as tensors, once its count and its shapes are found right."""
    if len(tensors) != len(expected):
        raise UserError(
            f"this RNN has {len(expected)} canonical {kind}, but {len(tensors)} were given",
            "check rnn_mode, num_layers, direction and num_proj",
        )
    tensors = [torch.as_tensor(tensor) for tensor in tensors]
    for index, (tensor, slot) in enumerate(zip(tensors, expected, strict=True)):
        shape = tuple(tensor.shape)
        if shape != slot.shape and (slot.size or tensor.numel()):
            cause = f"{kind}[{index}] ({slot.name}) has shape {shape}, not {slot.shape}"
            if shape == slot.shape[::-1]:
                raise UserError(f"{cause}: it is transposed", "pass matrices as (output, input)")
            raise UserError(cause)
    return tensors


def canonical_to_params(
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    input_size: int,
    num_units: int,
    rnn_mode: Mode = "lstm",
    num_layers: int = 1,
    direction: Direction = "unidirectional",
    input_mode: InputMode = "linear_input",
    num_proj: int = 0,
) -> Tensor:
    """One flat buffer: all matrices, row-major and in canonical order, then all biases."""
    spec = RNNSpec(num_units, rnn_mode, num_layers, direction, input_mode, num_proj)
    weight_slots, bias_slots, _ = slots(spec, input_size)
    tensors = checked("weights", weights, weight_slots) + checked("biases", biases, bias_slots)
    return torch.cat([tensor.flatten() for tensor in tensors if tensor.numel()])


def params_to_canonical(
    params: Tensor,
    input_size: int,
    num_units: int,
    rnn_mode: Mode = "lstm",
    num_layers: int = 1,
    direction: Direction = "unidirectional",
    input_mode: InputMode = "linear_input",
    num_proj: int = 0,
) -> tuple[list[Tensor], list[Tensor]]:
    """The weights and the biases in a flat buffer, as views of it."""
    spec = RNNSpec(num_units, rnn_mode, num_layers, direction, input_mode, num_proj)
    weight_slots, bias_slots, _ = slots(spec, input_size)
    both = weight_slots + bias_slots
    sizes = [slot.size for slot in both]
    params = torch.as_tensor(params)
    if params.shape != (sum(sizes),):
        raise UserError(
            f"expected a flat buffer of {sum(sizes)} values, got shape {tuple(params.shape)}",
            "check the sizes, rnn_mode, num_layers, direction, input_mode and num_proj",
        )
    pieces = zip(params.split(sizes), both, strict=True)
    tensors = [piece.reshape(slot.shape) for piece, slot in pieces]
    return tensors[: len(weight_slots)], tensors[len(weight_slots) :]
