"""What a recurrent decoder makes of its state, its input and the contexts, for the softmax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.functions import identity
from monkeyrun.nn.layers import MLP, Activation, Dense, Dropout


@dataclass(frozen=True)
class OutputProjection:
    """`build` takes the width of [state; embedding; contexts], and makes a layer of `size`."""

    size: int
    build: Callable[[int], nn.Module]
    reads_embedding: bool = True


class Maxout(nn.Module):
    """The larger of two projections (Goodfellow et al. 2013)."""

    def __init__(self, input_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.dense = Dense(input_size, 2 * size)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.dropout(torch.maximum(*self.dense(x).chunk(2, -1)))
        return output


def mlp_output(
    layer_sizes: Sequence[Size], activation: Activation = torch.tanh, dropout: Rate = 0.0
) -> OutputProjection:
    """Dense layers, each with the activation and dropout."""
    if not layer_sizes:
        raise UserError("layer_sizes is empty", "give at least one size")
    return OutputProjection(layer_sizes[-1], lambda n: MLP(n, layer_sizes, activation, dropout))


def nonlinear_output(
    output_size: Size, activation_fn: Activation = torch.tanh, dropout: Rate = 0.0
) -> OutputProjection:
    """One dense layer, the activation and dropout."""
    return mlp_output([output_size], activation_fn, dropout)


def nematus_output(
    output_size: Size, activation_fn: Activation = torch.tanh, dropout: Rate = 0.0
) -> OutputProjection:
    """Nematus' sum of three projections, which is the same function as `nonlinear_output`."""
    return nonlinear_output(output_size, activation_fn, dropout)


def maxout_output(maxout_size: Size, dropout: Rate = 0.0) -> OutputProjection:
    """A maxout layer and dropout."""
    return OutputProjection(maxout_size, lambda n: Maxout(n, maxout_size, dropout))


def context_output(output_size: Size, activation_fn: Activation = identity) -> OutputProjection:
    """One dense layer on the state and the contexts, without the embedding."""
    return OutputProjection(output_size, lambda n: MLP(n, [output_size], activation_fn), False)
