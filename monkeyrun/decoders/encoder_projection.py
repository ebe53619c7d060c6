"""How a recurrent decoder's first state is made of its encoders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Rate
from monkeyrun.decoders.head import joined_outputs, joined_size
from monkeyrun.errors import UserError
from monkeyrun.functions import identity
from monkeyrun.graph import Part, Run
from monkeyrun.model.stateful import Stateful, TemporalStateful
from monkeyrun.nn.layers import MLP, masked_mean

E = TypeVar("E", bound=Part)


class InitialState(nn.Module):
    """Takes a vector from the encoders with `read`, and passes it through `mlp`."""

    def __init__(
        self, encoders: Sequence[E], read: Callable[[Sequence[E], Run], Tensor], mlp: MLP
    ) -> None:
        super().__init__()
        self.encoders = list(encoders)
        self.read = read
        self.mlp = mlp

    def forward(self, run: Run) -> Tensor:
        state: Tensor = self.mlp(self.read(self.encoders, run))
        return state


EncoderProjection = Callable[[Sequence[Stateful], int | None], InitialState]
"""Is given the encoders and the decoder's `rnn_size`."""


def empty_initial_state(encoders: Sequence[Stateful], size: int | None) -> InitialState:
    """Zeros. Name it without a section: `encoder_projection=...empty_initial_state`."""
    width = _required(size)

    def zeros(encoders: Sequence[Stateful], run: Run) -> Tensor:
        return torch.zeros(len(run.batch), width, device=run.device, dtype=run.plan.model.dtype)

    return InitialState([], zeros, MLP(width, [], identity))


def concat_encoder_projection(encoders: Sequence[Stateful], size: int | None) -> InitialState:
    """The encoders' outputs side by side. Name it without a section."""
    if size not in (None, joined_size(encoders)):
        cause = f"rnn_size is {size}, but the encoders' outputs are {joined_size(encoders)} wide"
        raise UserError(cause, "make them equal, or use another encoder_projection")
    return _from_outputs(encoders, [], 0.0)


def linear_encoder_projection(dropout: Rate = 0.0) -> EncoderProjection:
    """A dense layer on the encoders' outputs, without an activation."""
    return lambda encoders, size: _from_outputs(encoders, [_required(size)], dropout)


def nematus_projection(dropout: Rate = 0.0) -> EncoderProjection:
    """A dense layer and tanh on the mean of the one encoder's states."""

    def project(encoders: Sequence[Stateful], size: int | None) -> InitialState:
        if len(encoders) != 1 or not isinstance(encoder := encoders[0], TemporalStateful):
            raise UserError("encoder_projection needs exactly one encoder, with temporal states")
        mlp = MLP(encoder.dimension, [_required(size)], torch.tanh, dropout)
        return InitialState([encoder], _mean_state, mlp)

    return project


def _mean_state(encoders: Sequence[TemporalStateful], run: Run) -> Tensor:
    return masked_mean(encoders[0].temporal_states(run), encoders[0].temporal_mask(run))


def _from_outputs(encoders: Sequence[Stateful], sizes: list[int], dropout: float) -> InitialState:
    mlp = MLP(joined_size(encoders), sizes, identity, dropout)
    return InitialState(encoders, joined_outputs, mlp)


def _required(size: int | None) -> int:
    if size is None:
        raise UserError("lacks the key rnn_size", "add it")
    return size
