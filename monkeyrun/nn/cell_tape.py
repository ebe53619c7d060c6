"""What a time loop records for its backward pass, a row per token.

The loop's backward pass overwrites each layer's output with that output's gradient. Afterwards a
weight's gradient is one matrix product over all tokens.
"""

from __future__ import annotations

import torch
from torch import Tensor

from monkeyrun.nn.cells import NORM_EPSILON, Masks, Weights
from monkeyrun.nn.native.product import multiply
from monkeyrun.nn.spec import Mode

ALL = slice(None)


class DenseTape:
    """y = norm(x weight^T) + bias, on (tokens, size) buffers.

    Args:
        adds: whether to add to what y holds, in place of a bias.
        gain: turns layer norm on, over each `group` of outputs.
    """

    def __init__(
        self,
        weight: Tensor,
        x: Tensor,
        y: Tensor,
        bias: Tensor | None = None,
        *,
        adds: bool = False,
        gain: Tensor | None = None,
        group: int = 0,
    ) -> None:
        self.weight, self.x, self.y, self.bias = weight, x, y, bias
        self.adds, self.gain, self.group = adds, gain, group
        self.d_product = y
        if gain is not None:
            self.normalized, self.d_product = y.new_empty(y.shape), y.new_empty(y.shape)
            self.inverse_deviations = y.new_empty(len(y), len(weight) // group)

    def forward(self, rows: slice = ALL) -> None:
        """In torch ops, for a layer that is outside the compiled loop."""
        y = self.y[rows]
        base = y if self.adds else self.bias
        if self.gain is None:
            multiply(self.x[rows], self.weight.T, base, out=y)
        elif len(y):
            normalized = multiply(self.x[rows], self.weight.T, out=self.normalized[rows])
            groups = self._grouped(normalized)
            groups -= groups.mean(2, keepdim=True)
            inverse = (groups.square().mean(2) + NORM_EPSILON).rsqrt()
            groups *= inverse.unsqueeze(2)
            self.inverse_deviations[rows] = inverse
            torch.addcmul(y.new_zeros(()) if base is None else base, normalized, self.gain, out=y)

    def backward(self, rows: slice = ALL) -> Tensor:
        """The gradient of the product x weight^T, from that of y."""
        if self.gain is not None:
            d, v = self._grouped(self.y[rows] * self.gain), self._grouped(self.normalized[rows])
            d -= d.mean(2, keepdim=True) + v * (d * v).mean(2, keepdim=True)
            self.d_product[rows] = (d * self.inverse_deviations[rows].unsqueeze(2)).flatten(1)
        return self.d_product[rows]

    def d_weight(self, out: Tensor | None = None) -> Tensor:
        return multiply(self.d_product.T, self.x, out=out)

    def d_gain(self) -> Tensor:
        return (self.y * self.normalized).sum(0)

    def _grouped(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), len(self.weight) // self.group, self.group)


class CellTape:
    """One direction of one layer.

    Attributes:
        gates: (tokens, gates * units) pre-activations, then values, then gradients.
        input: puts the input's share and the biases into the gates.
        recurrent: adds h's share, to all gates but a GRU's candidate.
        second: a GRU's candidate product, or an LSTM's projection.
    """

    def __init__(self, mode: Mode, weights: Weights, masks: Masks, inputs: Tensor) -> None:
        self.mode, self.weights, self.masks = mode, weights, masks
        self._like = inputs
        all_gates, self.h_size = weights.weight_hh.shape
        self.units = self.h_size if weights.weight_hr is None else weights.weight_hr.shape[1]
        self._is_gru = mode in ("gru", "gru_reset_before")
        self._split = 2 * self.units if self._is_gru else all_gates
        self.gates = self._buffer(all_gates)
        self.previous_h = self._buffer(self.h_size)
        self.previous_c = self._buffer(self.units) if mode == "lstm" else None
        fed = self.previous_h if masks.recurrent is None else self._buffer(self.h_size)
        bias = weights.bias_ih + weights.bias_hh
        if mode == "gru":  # the candidate's recurrent bias is under the reset gate
            bias[self._split :] = weights.bias_ih[self._split :]
        self.input = DenseTape(
            weights.weight_ih, inputs, self.gates, bias, gain=weights.gain_ih, group=self.units
        )
        first = slice(self._split)
        self.recurrent = self._from_h(first, fed, self.gates[:, first])
        self.second = self._second(fed)

    def _second(self, fed: Tensor) -> DenseTape | None:
        candidate = slice(self._split, None)
        if self.mode == "gru":
            bias = self.weights.bias_hh[candidate]
            return self._from_h(candidate, fed, self._buffer(self.units), bias)
        if self.mode == "gru_reset_before":
            return self._from_h(candidate, self._buffer(self.units), self.gates[:, candidate])
        if self.weights.weight_hr is None:
            return None
        return DenseTape(
            self.weights.weight_hr, self._buffer(self.units), self._buffer(self.h_size)
        )

    def _from_h(self, rows: slice, x: Tensor, y: Tensor, bias: Tensor | None = None) -> DenseTape:
        weight, gains = self.weights.weight_hh[rows], self.weights.gain_hh
        gain = None if gains is None else gains[rows]
        return DenseTape(weight, x, y, bias, adds=bias is None, gain=gain, group=self.units)

    def _buffer(self, width: int) -> Tensor:
        return self._like.new_empty(len(self._like), width)

    def gradients(self) -> Weights | None:
        """The weights' gradients, once every layer has been through its backward pass."""
        weights, second = self.weights, self.second
        if not any(weight is not None and weight.requires_grad for weight in weights):
            return None
        from_h = [self.recurrent, second] if second and self._is_gru else [self.recurrent]
        d_weight_hh = self.gates.new_empty(weights.weight_hh.shape)
        for layer, rows in zip(from_h, d_weight_hh.split(self._split), strict=True):
            layer.d_weight(out=rows)
        d_bias_ih = self.gates.sum(0)
        d_bias_hh = d_bias_ih.clone()
        if second and self.mode == "gru":
            d_bias_hh[self._split :] = second.y.sum(0)
        normalises = weights.gain_hh is not None
        return Weights(
            self.input.d_weight(),
            d_weight_hh,
            d_bias_ih,
            d_bias_hh,
            weight_hr=second.d_weight() if second and not self._is_gru else None,
            gain_ih=self.input.d_gain() if normalises else None,
            gain_hh=torch.cat([layer.d_gain() for layer in from_h]) if normalises else None,
        )
