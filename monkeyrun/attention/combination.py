"""Attention over several encoders at once (Libovický and Helcl 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from monkeyrun.attention.base_attention import Attended, BaseAttention, Query
from monkeyrun.attention.feed_forward import States, score_vector
from monkeyrun.bounds import Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import Attendable, as_sequence, own_positions
from monkeyrun.nn.layers import Dense, Layers, masked_softmax


class Source(nn.Module):
    """Takes one source's vectors into the common space, as keys and as values."""

    def __init__(self, size: int, common_size: int, shared: bool) -> None:
        super().__init__()
        self.key = Dense(size, common_size)
        self.value = None if shared else Dense(size, common_size)
        self.score_bias = nn.Parameter(torch.zeros(()))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        keys = self.key(vectors)
        return keys, keys if self.value is None else self.value(vectors)


class _Combination(BaseAttention):
    def __init__(self, sizes: list[int], size: int, shared: bool, use_sentinels: bool) -> None:
        super().__init__()
        if not sizes:
            raise UserError("there is nothing to attend to", "list at least one source")
        self.context_size = size
        self.shared = shared
        self.use_sentinels = use_sentinels
        self.sources = Layers(Source(width, size, shared) for width in sizes)
        self.score = score_vector(size)

    def create_query_layers(self, query_size: int, input_size: int) -> None:
        self.query = Dense(query_size, self.context_size)
        if self.use_sentinels:
            self.sentinel_gate = Dense(query_size + input_size, query_size)
            self.sentinel = Source(query_size, self.context_size, self.shared)

    def bind(self, query_size: int, input_size: int) -> None:
        super().bind(query_size, input_size)
        if self.use_sentinels and self.sentinel_gate.in_features != query_size + input_size:
            cause = f"the sentinel of {self.name} serves a decoder with another embedding size"
            raise UserError(cause, "give each decoder an attention of its own", key="attentions")

    def _rate(self, source: Source, vectors: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """The score (batch, n, 1) and the value (batch, n, size) of one vector for each query."""
        key, value = source(vectors)
        scores = torch.tanh(key + projected) @ self.score + source.score_bias
        return scores.unsqueeze(-1), value

    def _rate_sentinel(self, query: Query, projected: Tensor) -> tuple[Tensor, Tensor]:
        """The decoder's own gated state, as one more thing to attend to (Lu et al. 2017)."""
        gate = self.sentinel_gate(torch.cat([query.previous_state, query.cell_input], -1))
        return self._rate(self.sentinel, torch.sigmoid(gate) * query.state, projected)


class FlatMultiAttention(_Combination):
    """One distribution over all positions of all encoders, and the sentinel.

    With `share_attn_projections`, the keys are the values too.
    """

    def __init__(
        self,
        encoders: Sequence[Attendable],
        attention_state_size: Size,
        share_attn_projections: bool = False,
        use_sentinels: bool = False,
    ) -> None:
        sizes = [encoder.dimension for encoder in encoders]
        super().__init__(sizes, attention_state_size, share_attn_projections, use_sentinels)
        self.encoders = list(encoders)

    @once_per_batch
    def memory(self, run: Run) -> tuple[States, Tensor]:
        """All encoders' states in a row, and each position's bias (batch, positions)."""
        columns = []
        for encoder, source in zip(self.encoders, self.sources, strict=True):
            states, mask, _ = as_sequence(encoder, run)
            columns.append((*source(states), mask, source.score_bias.expand_as(mask)))
        keys, values, mask, biases = (torch.cat(column, 1) for column in zip(*columns, strict=True))
        return States(keys, values, mask), biases

    def positions(self, run: Run) -> Tensor:
        own = torch.cat([own_positions(encoder, run) for encoder in self.encoders], 1)
        return nn.functional.pad(own, (0, int(self.use_sentinels)), value=True)

    def attend(self, memory: tuple[States, Tensor], query: Query, carried: Any) -> Attended:
        (keys, values, mask), biases = memory
        projected = self.query(query.state)
        hidden = torch.tanh(keys.unsqueeze(1) + projected.unsqueeze(2))
        scores = hidden @ self.score + biases.unsqueeze(1)
        if not self.use_sentinels:
            weights = masked_softmax(scores, mask.unsqueeze(1))
            return Attended(weights @ values, carried, lambda: weights)
        sentinel_score, sentinel = self._rate_sentinel(query, projected)
        mask = nn.functional.pad(mask, (0, 1), value=1)
        weights = masked_softmax(torch.cat([scores, sentinel_score], -1), mask.unsqueeze(1))
        context = weights[..., :-1] @ values + weights[..., -1:] * sentinel
        return Attended(context, carried, lambda: weights)


class HierarchicalMultiAttention(_Combination):
    """Attends to the contexts of other attentions, and the sentinel.

    With `share_attn_projections`, the keys are the values too.
    """

    def __init__(
        self,
        attentions: Sequence[BaseAttention],
        attention_state_size: Size,
        use_sentinels: bool,
        share_attn_projections: bool,
    ) -> None:
        sizes = [attention.context_size for attention in attentions]
        super().__init__(sizes, attention_state_size, share_attn_projections, use_sentinels)
        self.attentions = list(attentions)

    def bind(self, query_size: int, input_size: int) -> None:
        super().bind(query_size, input_size)
        for attention in self.attentions:
            attention.bind(query_size, input_size)

    def memory(self, run: Run) -> list[Any]:
        return [attention.memory(run) for attention in self.attentions]

    def first_carried(self, memory: list[Any]) -> list[Any]:
        return [a.first_carried(m) for a, m in zip(self.attentions, memory, strict=True)]

    def attend(self, memory: list[Any], query: Query, carried: list[Any]) -> Attended:
        projected = self.query(query.state)
        children = zip(self.attentions, memory, carried, strict=True)
        results = [attention.attend(own, query, kept) for attention, own, kept in children]
        rated = [
            self._rate(source, result.context, projected)
            for source, result in zip(self.sources, results, strict=True)
        ]
        if self.use_sentinels:
            rated.append(self._rate_sentinel(query, projected))
        weights = torch.cat([score for score, _ in rated], -1).softmax(-1)
        values = torch.stack([value for _, value in rated], 2)
        context = (weights.unsqueeze(-1) * values).sum(2)
        return Attended(context, [result.carried for result in results], lambda: weights)
