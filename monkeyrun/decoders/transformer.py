"""The Transformer's decoder."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Count, Depth, Rate, Size
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder, Softmax
from monkeyrun.decoders.encoder_attention import EncoderAttention, Strategy
from monkeyrun.decoders.search import State, Step
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.model.stateful import Attendable, as_sequence
from monkeyrun.nn.layers import Dropout, Layers, layer_norm
from monkeyrun.nn.layout import Layout, Ragged, Regular
from monkeyrun.nn.transformer import FeedForward, KeysValues, MultiHead, position_signal
from monkeyrun.vocabulary import Vocabulary

log = logging.getLogger(__name__)
T = TypeVar("T", int, float)


class DecoderLayer(nn.Module):
    def __init__(
        self,
        size: int,
        self_attention: MultiHead,
        encoder_attention: EncoderAttention,
        feed_forward: FeedForward,
        dropout: float,
    ) -> None:
        super().__init__()
        self.norm = layer_norm(size)
        self.self_attention = self_attention
        self.encoder_attention = encoder_attention
        self.feed_forward = feed_forward
        self.dropout = Dropout(dropout)

    def forward(
        self,
        x: Tensor,
        by_hypothesis: Layout,
        by_example: Layout,
        memories: Sequence[KeysValues],
        past: KeysValues | None = None,
    ) -> tuple[Tensor, KeysValues]:
        """Rows (tokens, size): whole sequences, or one step after those in `past`."""
        queries = self.norm(x)
        seen = self.self_attention.remember(queries, queries, by_hypothesis)
        if past is not None:
            keys, values = (torch.cat(pair, 2) for pair in zip(past[:2], seen[:2], strict=True))
            seen = KeysValues(keys, values, None)
        x = x + self.dropout(self.self_attention(queries, by_hypothesis, seen, past is None))
        return self.feed_forward(self.encoder_attention(x, by_example, memories)), seen


class TransformerDecoder(AutoregressiveDecoder):
    """Pre-norm layers of causal self-attention and attention to the encoders (Vaswani et al. 2017).

    `n_heads_enc` and `attention_dropout` may be lists, with an item for each encoder. Set
    `use_positional_encoding=True` for a new model: the input then also has the position signal, and
    is scaled if its `embeddings_source` scales. `use_att_transform_bias` gives the projections of
    self-attention biases, and `use_enc_att_transform_bias` those of the attention to the encoders.
    The other options are those of `Decoder`.
    """

    def __init__(
        self,
        encoders: Sequence[Attendable],
        vocabulary: Vocabulary,
        data_id: str,
        ff_hidden_size: Size,
        n_heads_self: Size,
        n_heads_enc: Size | Sequence[Size],
        depth: Depth,
        max_output_len: Count,
        attention_combination_strategy: Strategy = "serial",
        n_heads_hier: Size | None = None,
        dropout: Rate = 0.0,
        embedding_size: Size | None = None,
        embeddings_source: EmbeddedSequence | None = None,
        tie_embeddings: bool = True,
        label_smoothing: Rate | None = None,
        self_attention_dropout: Rate = 0.0,
        attention_dropout: Rate | Sequence[Rate] = 0.0,
        use_att_transform_bias: bool = False,
        suppress_unk: bool = False,
        use_positional_encoding: bool | None = None,
        sampled_softmax: Count | None = None,
        sparse_gradients: bool = False,
        use_enc_att_transform_bias: bool = False,
    ) -> None:
        softmax = Softmax(tie_embeddings, label_smoothing, suppress_unk, sampled_softmax)
        super().__init__(vocabulary, data_id, max_output_len, dropout, softmax)
        self.encoders = list(encoders)
        self.strategy = strategy = attention_combination_strategy
        size = self.create_embeddings(embedding_size, embeddings_source, sparse_gradients)
        for encoder in (encoder for encoder in encoders if encoder.dimension != size):
            cause = f"{encoder.name} is {encoder.dimension} wide, and this decoder {size}"
            raise UserError(cause, "make them equal", key="encoders")
        if (strategy == "hierarchical") != (n_heads_hier is not None):
            raise UserError('n_heads_hier and the strategy "hierarchical" need each other')
        if use_positional_encoding is None:
            log.warning(
                "TransformerDecoder runs without a position signal, as late Neural Monkey did. Set "
                "use_positional_encoding=True for a new model or one from before 2019-02-19, "
                "or False to keep it so"
            )
        self.use_positional_encoding = bool(use_positional_encoding)
        self.use_enc_att_transform_bias = use_enc_att_transform_bias
        scales = embeddings_source is not None and embeddings_source.scale_embeddings_by_depth
        self.scale = math.sqrt(size) if scales else 1.0

        sources = min(len(encoders), 1) if strategy == "flat" else len(encoders)
        heads = _for_each(n_heads_enc, sources, "n_heads_enc")
        rates = _for_each(attention_dropout, sources, "attention_dropout")

        def layer() -> DecoderLayer:
            pairs = zip(heads, rates, strict=True)
            attentions = [MultiHead(size, *pair, use_enc_att_transform_bias) for pair in pairs]
            return DecoderLayer(
                size,
                MultiHead(size, n_heads_self, self_attention_dropout, use_att_transform_bias),
                EncoderAttention(size, attentions, strategy, n_heads_hier, dropout),
                FeedForward(size, ff_hidden_size, dropout),
                dropout,
            )

        self.layers = Layers(layer() for _ in range(depth))
        self.final_norm = layer_norm(size)
        self.create_output_layer(size)

    @once_per_batch
    def _memories(self, run: Run) -> list[list[KeysValues]]:
        """For each layer, each source's keys and values."""
        sequences: list[tuple[Tensor, Tensor, Layout]]
        sequences = [as_sequence(encoder, run) for encoder in self.encoders]
        if self.strategy == "flat" and sequences:
            states, masks, _ = zip(*sequences, strict=True)
            sequences = [(torch.cat(states, 1), torch.cat(masks, 1), Regular(len(run.batch)))]
        sources = [(layout.pack(states), layout, mask) for states, mask, layout in sequences]
        return [layer.encoder_attention.remember(sources) for layer in self.layers]

    def _embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.embeddings(tokens)
        if self.use_positional_encoding:
            x = x * self.scale + position_signal(positions, x.shape[1])
        embedded: Tensor = self.dropout(x)
        return embedded

    def hidden_states(self, run: Run, inputs: Tensor, layout: Ragged) -> Tensor:
        positions = torch.arange(layout.time, device=run.device).expand(len(run.batch), -1)
        x = self._embed(inputs, layout.pack(positions))
        for layer, memories in zip(self.layers, self._memories(run), strict=True):
            x, _ = layer(x, layout, layout, memories)
        hidden: Tensor = self.final_norm(x)
        return hidden

    @once_per_batch
    def start(self, run: Run) -> State:
        positions = torch.zeros(len(run.batch), dtype=torch.int64, device=run.device)
        return State((positions, self._memories(run)), (positions, [None] * len(self.layers)))

    def step(self, state: State, tokens: Tensor) -> Step:
        (examples, memories), (positions, pasts) = state
        layouts = Regular(len(tokens)), Regular(len(examples))
        x = self._embed(tokens, positions)
        cache = []
        for layer, own, past in zip(self.layers, memories, pasts, strict=True):
            x, seen = layer(x, *layouts, own, past)
            cache.append(seen)
        logits = self.logits_of(self.final_norm(x))
        return Step(logits, State(state.memory, (positions + 1, cache)), {})


def _for_each(value: T | Sequence[T], count: int, key: str) -> Sequence[T]:
    if not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise UserError(f"{key} needs {count} items, one for each attention, or a single value")
    return value
