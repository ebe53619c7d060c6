"""Additive attention that remembers what it has attended to."""

import torch
from torch import Tensor, nn

from monkeyrun.attention.base_attention import Attended, Query
from monkeyrun.attention.feed_forward import Attention, States
from monkeyrun.bounds import Positive, Rate, Size
from monkeyrun.model.stateful import Attendable
from monkeyrun.nn.layers import masked_softmax


class CoverageAttention(Attention):
    """Also sees each state's earlier weights, summed and over its fertility (Tu et al. 2016)."""

    def __init__(
        self,
        encoder: Attendable,
        dropout: Rate = 0.0,
        state_size: Size | None = None,
        max_fertility: Positive = 5,
    ) -> None:
        super().__init__(encoder, dropout, state_size)
        self.max_fertility = max_fertility
        self.fertility = nn.Parameter(torch.zeros(self.context_size))
        self.coverage = nn.Parameter(torch.randn(self.key.out_features) * 0.1)

    def first_carried(self, memory: States) -> Tensor:
        return torch.zeros_like(memory.mask)

    def attend(self, memory: States, query: Query, carried: Tensor) -> Attended:
        keys, values, mask = memory
        fertility = 1e-8 + self.max_fertility * torch.sigmoid(values @ self.fertility)
        covered = carried.view(len(mask), -1, mask.shape[1]) / fertility.unsqueeze(1)
        hidden = keys.unsqueeze(1) + self.query(query.state).unsqueeze(2)
        hidden = hidden + covered.unsqueeze(-1) * self.coverage  # (batch, n, positions, size)
        weights = masked_softmax(torch.tanh(hidden) @ self.score, mask.unsqueeze(1))
        return Attended(weights @ values, carried + weights.flatten(0, 1), lambda: weights)
