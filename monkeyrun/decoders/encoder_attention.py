"""How a Transformer decoder's layer attends to several encoders (Libovický et al. 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from monkeyrun.nn.layers import Dropout, Layers, layer_norm
from monkeyrun.nn.layout import Layout, Regular
from monkeyrun.nn.transformer import KeysValues, MultiHead

Strategy = Literal["serial", "parallel", "flat", "hierarchical"]


class EncoderAttention(nn.Module):
    """The sublayer, with one of `attentions` for each source. Flat sources come joined."""

    def __init__(
        self,
        size: int,
        attentions: Sequence[MultiHead],
        strategy: Strategy,
        hierarchical_heads: int | None,
        dropout: float,
    ) -> None:
        super().__init__()
        self.serial = strategy == "serial"
        self.attentions = Layers(attentions)
        norms = len(attentions) if self.serial else min(len(attentions), 1)
        self.norms = Layers(layer_norm(size) for _ in range(norms))
        self.combination = None
        if attentions and strategy == "hierarchical" and hierarchical_heads:
            self.combination = MultiHead(size, hierarchical_heads, dropout)
        self.dropout = Dropout(dropout)

    def remember(self, sources: Sequence[tuple[Tensor, Layout, Tensor]]) -> list[KeysValues]:
        """From each source's rows, their layout and its mask."""
        pairs = zip(self.attentions, sources, strict=True)
        return [a.remember(rows, rows, layout, mask) for a, (rows, layout, mask) in pairs]

    def forward(self, x: Tensor, layout: Layout, memories: Sequence[KeysValues]) -> Tensor:
        if self.serial or not memories:
            for norm, attention, memory in zip(self.norms, self.attentions, memories, strict=True):
                x = x + self.dropout(attention(norm(x), layout, memory))
            return x
        queries = self.norms[0](x)
        pairs = zip(self.attentions, memories, strict=True)
        contexts = torch.stack([self.dropout(a(queries, layout, memory)) for a, memory in pairs], 1)
        if self.combination is None:
            return x + contexts.sum(1)
        by_token, rows = Regular(len(x)), contexts.flatten(0, 1)
        memory = self.combination.remember(rows, rows, by_token)
        return torch.add(x, self.dropout(self.combination(queries, by_token, memory)))
