"""A recurrent network's parameters: their initial values, canonical form and torch.nn form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import torch
from torch import Tensor, nn

from monkeyrun.errors import UserError
from monkeyrun.nn.canonical import Slot, checked, slots, suffix
from monkeyrun.nn.cells import Weights
from monkeyrun.nn.spec import GATES, RNNSpec, check_size


class RNNParameters(nn.Module):
    """The half of `FusedRNN` that stores. Each of the spec's options is also an attribute."""

    def __init__(self, input_size: int, spec: RNNSpec) -> None:
        super().__init__()
        check_size("input_size", input_size, 1)
        self.input_size = input_size
        self.spec = spec
        self.output_size = spec.directions * spec.h_size
        for layer in range(spec.num_layers):
            for direction in range(spec.directions):
                self._add_block(layer, suffix(layer, direction))

    def _add_block(self, layer: int, ending: str) -> None:
        initial = _initial_weights(self.spec, self.output_size if layer else self.input_size)
        for name, value in initial._asdict().items():
            if name == "weight_ih" and layer == 0 and self.spec.skips_input(self.input_size):
                identities = torch.eye(self.input_size).repeat(len(GATES[self.spec.rnn_mode]), 1)
                self.register_buffer(name + ending, identities, persistent=False)
            elif value is not None:
                self.register_parameter(name + ending, nn.Parameter(value))

    def weights(self, layer: int = 0, direction: int = 0) -> Weights:
        """One block's tensors. They may have been replaced, so their shapes are checked here."""
        ending = suffix(layer, direction)
        shapes = block_shapes(self.spec, self.output_size if layer else self.input_size)
        tensors = {name: getattr(self, name + ending) for name in shapes}
        for name, tensor in tensors.items():
            if tensor.shape != shapes[name]:
                found = tuple(tensor.shape)
                raise ValueError(f"{name}{ending} has shape {found}, not {shapes[name]}")
        return Weights(**tensors)

    def canonical_views(self) -> dict[str, Tensor]:
        """Writable views of all parameters, a gate each: weights, biases, then any gains."""
        every = (slot for group in slots(self.spec, self.input_size) for slot in group)
        return {slot.name: self._view(slot) for slot in every if slot.size}

    def to_canonical(self) -> tuple[list[Tensor], list[Tensor]]:
        """Copies of the weights and the biases, in cuDNN's order."""
        weights, biases = ([self._view(s).clone() for s in group] for group in self._cudnn_slots())
        return weights, biases

    def load_canonical(self, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> None:
        """Takes what `to_canonical` gives. After an error nothing has changed."""
        weight_slots, bias_slots = self._cudnn_slots()
        tensors = checked("weights", weights, weight_slots) + checked("biases", biases, bias_slots)
        for slot, tensor in zip(weight_slots + bias_slots, tensors, strict=True):
            if slot.size:
                self._view(slot).copy_(tensor.detach())

    def _cudnn_slots(self) -> tuple[list[Slot], list[Slot]]:
        weights, biases, gains = slots(self.spec, self.input_size)
        if gains:
            cause = "cuDNN's canonical lists have no place for the gains of layer_norm"
            raise UserError(cause, "use canonical_views(), which has all parameters")
        return weights, biases

    def _view(self, slot: Slot) -> Tensor:
        stacked: Tensor = getattr(self, slot.parameter).detach()
        return stacked[slot.rows] if slot.size else stacked.new_empty(slot.shape)

    def to_torch(self) -> nn.RNNBase:
        """A batch-first `torch.nn` module with a copy of the weights."""
        spec = self.spec
        if lacking := beyond_torch(spec):
            raise UserError(f"torch.nn has no RNN with {' or '.join(lacking)}")
        module = empty_torch_rnn(spec, self.input_size, spec.num_layers, spec.dropout)
        copies = {name: getattr(self, name).detach().clone() for name in module.state_dict()}
        module.load_state_dict(copies, assign=True)
        module.flatten_parameters()
        return module.train(self.training)

    def extra_repr(self) -> str:
        options = ((f.name, getattr(self.spec, f.name), f.default) for f in fields(self.spec)[1:])
        shown = [f"{k}={v!r}" for k, v, default in options if v != default or k == "rnn_mode"]
        return ", ".join([str(self.input_size), str(self.spec.num_units), *shown])


def beyond_torch(spec: RNNSpec) -> list[str]:
    """The options in use that neither torch.nn nor cuDNN has."""
    options = ("layer_norm", "recurrent_dropout", "zoneout", "truncate")
    cell = ["gru_reset_before"] if spec.rnn_mode == "gru_reset_before" else []
    return cell + [option for option in options if getattr(spec, option)]


def empty_torch_rnn(spec: RNNSpec, input_size: int, layers: int, dropout: float) -> nn.RNNBase:
    """The matching `torch.nn` module, on the meta device."""
    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "lstm": (nn.LSTM, {"proj_size": spec.num_proj}),
        "gru": (nn.GRU, {}),
        "rnn_tanh": (nn.RNN, {"nonlinearity": "tanh"}),
        "rnn_relu": (nn.RNN, {"nonlinearity": "relu"}),
    }
    kind, particular = kinds[spec.rnn_mode]
    module: nn.RNNBase = kind(
        input_size,
        spec.num_units,
        num_layers=layers,
        batch_first=True,
        dropout=dropout if layers > 1 else 0.0,
        bidirectional=spec.directions == 2,
        device="meta",
        **particular,
    )
    return module


def block_shapes(spec: RNNSpec, input_size: int) -> dict[str, tuple[int, ...]]:
    """The shapes of those `Weights` that one direction of one layer has."""
    rows = len(GATES[spec.rnn_mode]) * spec.num_units
    shapes: dict[str, tuple[int, ...]] = {
        "weight_ih": (rows, input_size),
        "weight_hh": (rows, spec.h_size),
        "bias_ih": (rows,),
        "bias_hh": (rows,),
    }
    if spec.num_proj:
        shapes["weight_hr"] = (spec.num_proj, spec.num_units)
    if spec.layer_norm:
        shapes |= {"gain_ih": (rows,), "gain_hh": (rows,)}
    return shapes


def _initial_weights(spec: RNNSpec, input_size: int) -> Weights:
    """Glorot input blocks, orthogonal recurrent blocks, and an LSTM that starts by remembering."""
    weights = Weights(
        **{name: torch.zeros(s) for name, s in block_shapes(spec, input_size).items()}
    )
    for block in weights.weight_ih.split(spec.num_units):
        nn.init.xavier_uniform_(block)
    for block in weights.weight_hh.split(spec.num_units):
        nn.init.orthogonal_(block)
    if spec.rnn_mode == "lstm":
        weights.bias_ih.split(spec.num_units)[GATES["lstm"].index("f")].fill_(1)
    if weights.weight_hr is not None:
        nn.init.orthogonal_(weights.weight_hr)
    for gain in (weights.gain_ih, weights.gain_hh):
        if gain is not None:
            gain.fill_(1)
    return weights
