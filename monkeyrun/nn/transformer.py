"""The Transformer's sublayers (Vaswani et al. 2017), which work on real tokens only."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.errors import UserError
from monkeyrun.nn.layers import Dense, Dropout, layer_norm, masked_softmax
from monkeyrun.nn.layout import Layout


class KeysValues(NamedTuple):
    """Each (batch, heads, time, head size), with a boolean mask (batch, 1, 1, time) or none."""

    keys: Tensor
    values: Tensor
    mask: Tensor | None


class MultiHead(nn.Module):
    """Multi-head attention. As in Neural Monkey, a single head has no projections at all."""

    def __init__(self, size: int, heads: int, dropout: float = 0.0, bias: bool = False) -> None:
        super().__init__()
        if size % heads:
            cause = f"a width of {size} cannot be split into {heads} heads"
            raise UserError(cause, "choose a number of heads that divides the width")
        self.heads = heads
        self.dropout = dropout
        self.query, self.key, self.value, self.output = (
            Dense(size, size, bias) if heads > 1 else nn.Identity() for _ in range(4)
        )

    def remember(
        self, keys: Tensor, values: Tensor, layout: Layout, mask: Tensor | None = None
    ) -> KeysValues:
        """Projects rows of keys and values. `mask` is (batch, time)."""
        return KeysValues(
            self._split(layout.unpack(self.key(keys))),
            self._split(layout.unpack(self.value(values))),
            None if mask is None else mask[:, None, None, :] != 0,
        )

    def forward(
        self, queries: Tensor, layout: Layout, memory: KeysValues, causal: bool = False
    ) -> Tensor:
        """Rows of queries (tokens, size) to their contexts."""
        contexts = F.scaled_dot_product_attention(
            self._split(layout.unpack(self.query(queries))),
            *memory,
            dropout_p=self.dropout if self.training else 0.0,
            is_causal=causal,
        )
        output: Tensor = self.output(layout.pack(contexts.transpose(1, 2).flatten(2)))
        return output

    def weights(self, queries: Tensor, layout: Layout, memory: KeysValues) -> Tensor:
        """(batch, queries, time), the mean over the heads: for pictures."""
        split = self._split(layout.unpack(self.query(queries)))
        scores = split @ memory.keys.transpose(2, 3) / math.sqrt(split.shape[-1])
        mask = torch.ones_like(scores) if memory.mask is None else memory.mask
        return masked_softmax(scores, mask).mean(1)

    def _split(self, padded: Tensor) -> Tensor:
        return torch.unflatten(padded, 2, (self.heads, -1)).transpose(1, 2)


class FeedForward(nn.Module):
    """The position-wise sublayer, normalised first and with its residual connection."""

    def __init__(self, size: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.norm = layer_norm(size)
        self.hidden = Dense(size, hidden_size)
        self.output = Dense(hidden_size, size)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(torch.relu(self.hidden(self.norm(x))))
        update: Tensor = self.dropout(self.output(hidden))
        return x + update


def position_signal(positions: Tensor, size: int) -> Tensor:
    """(...) to (..., size): a block of sines, a block of cosines, and a zero if one is left."""
    half = size // 2
    exponents = torch.arange(half, device=positions.device) / max(half - 1, 1)
    angles = positions.unsqueeze(-1) * torch.exp(exponents * -math.log(10000))
    return F.pad(torch.cat([angles.sin(), angles.cos()], -1), (0, size % 2))
