"""The Transformer's encoder."""

from __future__ import annotations

from typing import Annotated

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Bounds, Depth, Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import (
    AlignedWithInput,
    Attendable,
    TemporalStateful,
    TemporalStatefulWithOutput,
    as_sequence,
)
from monkeyrun.nn.layers import Dropout, Layers, layer_norm
from monkeyrun.nn.layout import Layout
from monkeyrun.nn.transformer import FeedForward, MultiHead, position_signal

_TARGET_SPACES = 32
TargetSpace = Annotated[int, Bounds(0, _TARGET_SPACES, "a whole number from 0 to 31")]

Rows = tuple[Tensor, Layout, Tensor]
"""A sequence's real tokens (tokens, size), their layout, and the mask (batch, time)."""


class AttentionSublayer(nn.Module):
    """Attention, normalised first and with its residual connection."""

    def __init__(
        self, size: int, heads: int, dropout: float, weight_dropout: float, bias: bool
    ) -> None:
        super().__init__()
        self.norm = layer_norm(size)
        self.attention = MultiHead(size, heads, weight_dropout, bias)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, layout: Layout, mask: Tensor, other: Rows | None = None) -> Tensor:
        """Attends to `other`, or else to `x` itself."""
        queries = self.norm(x)
        states, states_layout, states_mask = other or (queries, layout, mask)
        memory = self.attention.remember(states, states, states_layout, states_mask)
        return torch.add(x, self.dropout(self.attention(queries, layout, memory)))


class EncoderLayer(nn.Module):
    def __init__(
        self,
        self_attention: AttentionSublayer,
        cross_attention: AttentionSublayer | None,
        feed_forward: FeedForward,
    ) -> None:
        super().__init__()
        self.self_attention = self_attention
        self.cross_attention = cross_attention
        self.feed_forward = feed_forward

    def forward(self, x: Tensor, layout: Layout, mask: Tensor, other: Rows | None) -> Tensor:
        x = self.self_attention(x, layout, mask)
        if self.cross_attention is not None:
            x = self.cross_attention(x, layout, mask, other)
        output: Tensor = self.feed_forward(x)
        return output


class TransformerEncoder(AlignedWithInput, TemporalStatefulWithOutput):
    """Pre-norm self-attention layers (Vaswani et al. 2017). The output is the sum over time.

    Each layer also attends to `input_for_cross_attention`, if given. `target_space_id` adds one of
    32 learnt vectors to the input.
    """

    def __init__(
        self,
        input_sequence: TemporalStateful,
        ff_hidden_size: Size,
        depth: Depth,
        n_heads: Size,
        dropout: Rate = 0.0,
        attention_dropout: Rate = 0.0,
        target_space_id: TargetSpace | None = None,
        use_att_transform_bias: bool = False,
        use_positional_encoding: bool = True,
        input_for_cross_attention: Attendable | None = None,
        n_cross_att_heads: Size | None = None,
    ) -> None:
        super().__init__()
        self.input_sequence = input_sequence
        self.input_for_cross_attention = other = input_for_cross_attention
        self.dimension = self.output_size = size = input_sequence.dimension
        if (other is None) != (n_cross_att_heads is None):
            raise UserError("input_for_cross_attention and n_cross_att_heads need each other")
        if other is not None and other.dimension != size:
            cause = f"input_for_cross_attention is {other.dimension} wide, and this encoder {size}"
            raise UserError(cause, "make them equal")
        self.use_positional_encoding = use_positional_encoding
        self.target_space_id = target_space_id
        if target_space_id is not None:
            self.target_spaces = nn.Parameter(torch.randn(_TARGET_SPACES, size) * size**-0.5)

        def attention(heads: int) -> AttentionSublayer:
            bias = use_att_transform_bias
            return AttentionSublayer(size, heads, dropout, attention_dropout, bias)

        self.dropout = Dropout(dropout)
        self.layers = Layers(
            EncoderLayer(
                attention(n_heads),
                attention(n_cross_att_heads) if n_cross_att_heads else None,
                FeedForward(size, ff_hidden_size, dropout),
            )
            for _ in range(depth)
        )
        self.final_norm = layer_norm(size)
        self.layer_sizes = [size] * (depth + 1)

    @once_per_batch
    def _encoded(self, run: Run) -> list[Tensor]:
        """The rows (tokens, size) that the first layer reads, and those that each one gives."""
        inputs, mask, layout = as_sequence(self.input_sequence, run)
        if self.target_space_id is not None:
            inputs = inputs + self.target_spaces[self.target_space_id]
        if self.use_positional_encoding:
            positions = torch.arange(layout.time, device=run.device)
            inputs = inputs + position_signal(positions, self.dimension)
        other = None
        if self.input_for_cross_attention is not None:
            states, other_mask, other_layout = as_sequence(self.input_for_cross_attention, run)
            other = other_layout.pack(states), other_layout, other_mask
        rows = [self.dropout(layout.pack(inputs))]
        for layer in self.layers:
            rows.append(layer(rows[-1], layout, mask, other))
        return [*rows[:-1], self.final_norm(rows[-1])]

    @once_per_batch
    def layer_states(self, run: Run, index: int) -> Tensor:
        if index == 0:
            return self.input_sequence.temporal_states(run)
        return self.layout(run).unpack(self._encoded(run)[index])

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self.layout(run).unpack(self._encoded(run)[-1])

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return (self.temporal_states(run) * self.temporal_mask(run).unsqueeze(-1)).sum(1)
