"""Additive attention."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from monkeyrun.attention.base_attention import Attended, BaseAttention, Query
from monkeyrun.bounds import Rate, Size
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import Attendable, as_sequence, own_positions
from monkeyrun.nn.attention import Memory, attend
from monkeyrun.nn.layers import Dense, Dropout


class States(NamedTuple):
    """Projected `keys` and `values`, each (batch, positions, size), and their `mask`."""

    keys: Tensor
    values: Tensor
    mask: Tensor


def score_vector(size: int) -> nn.Parameter:
    """The v of v·tanh(key + query)."""
    return nn.Parameter(torch.randn(size) * size**-0.5)


class Attention(BaseAttention):
    """Scores each state by v·tanh(K state + Q query + b) (Bahdanau et al. 2015).

    The tanh is `state_size` wide, by default as wide as the encoder.
    """

    def __init__(
        self, encoder: Attendable, dropout: Rate = 0.0, state_size: Size | None = None
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.context_size = encoder.dimension
        self.dropout = Dropout(dropout)
        self.key = Dense(encoder.dimension, state_size or encoder.dimension)
        self.score = score_vector(self.key.out_features)

    def create_query_layers(self, query_size: int, input_size: int) -> None:
        self.query = Dense(query_size, self.key.out_features, bias=False)

    @once_per_batch
    def memory(self, run: Run) -> States:
        states, mask, layout = as_sequence(self.encoder, run)
        rows = self.dropout(layout.pack(states))
        return States(layout.unpack(self.key(rows)), layout.unpack(rows), mask)

    def positions(self, run: Run) -> Tensor:
        return own_positions(self.encoder, run)

    def with_weights(self, memory: States) -> Memory:
        """All that the fused operations need."""
        return Memory(*memory, self.query.weight, self.score)

    def attend(self, memory: States, query: Query, carried: Any) -> Attended:
        context, weights = attend(self.with_weights(memory), query.state)
        return Attended(context, carried, lambda: weights)
