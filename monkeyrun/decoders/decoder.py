"""The recurrent decoder with attention."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from monkeyrun.attention.base_attention import Attended, BaseAttention, Query
from monkeyrun.attention.feed_forward import Attention
from monkeyrun.bounds import Count, Rate, Size
from monkeyrun.decoders import encoder_projection as projections
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder, Softmax
from monkeyrun.decoders.encoder_projection import EncoderProjection
from monkeyrun.decoders.output_projection import OutputProjection, nonlinear_output
from monkeyrun.decoders.search import State, Step, select
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.cells import Cell, cell_spec
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.model.stateful import Stateful
from monkeyrun.nn import FusedRNN, RNNSpec
from monkeyrun.nn.attention_rnn import attention_rnn, attention_step
from monkeyrun.nn.layers import Dense
from monkeyrun.nn.layout import Ragged, Regular
from monkeyrun.nn.nested import map_tensors
from monkeyrun.nn.packing import Packing
from monkeyrun.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class Carried(NamedTuple):
    """For each hypothesis: the cell's state, the last output and contexts, the attentions' own."""

    cell: Tensor
    output: Tensor
    contexts: Tensor
    attentions: list[Any]


class Decoder(AutoregressiveDecoder):
    """A recurrent cell whose new state queries the `attentions` (Bahdanau et al. 2015).

    `attention_on_input` feeds the last step's contexts to the cell (Luong et al. 2015), and
    `conditional_gru` the new ones to a second cell (Sennrich et al. 2017). Without `rnn_size`, the
    state is the encoders' outputs joined. `dropout` also acts on the state that goes on to the next
    step, unless `drop_state` is False. `sampled_softmax` is the number of classes that training
    compares each target with, and `suppress_unk` bars `<unk>` from what is generated.
    """

    def __init__(
        self,
        encoders: Sequence[Stateful],
        vocabulary: Vocabulary,
        data_id: str,
        max_output_len: Count,
        dropout: Rate = 0.0,
        embedding_size: Size | None = None,
        embeddings_source: EmbeddedSequence | None = None,
        tie_embeddings: bool = False,
        label_smoothing: Rate | None = None,
        rnn_size: Size | None = None,
        output_projection: OutputProjection | None = None,
        encoder_projection: EncoderProjection | None = None,
        attentions: Sequence[BaseAttention] | None = None,
        attention_on_input: bool = False,
        rnn_cell: Cell = "GRU",
        conditional_gru: bool = False,
        suppress_unk: bool = False,
        sampled_softmax: Count | None = None,
        sparse_gradients: bool = False,
        drop_state: bool = True,
    ) -> None:
        softmax = Softmax(tie_embeddings, label_smoothing, suppress_unk, sampled_softmax)
        super().__init__(vocabulary, data_id, max_output_len, dropout, softmax)
        self.encoders = list(encoders)
        self.attentions = list(attentions or [])
        self.drop_state = drop_state
        self.context_size = sum(attention.context_size for attention in self.attentions)
        width = self.create_embeddings(embedding_size, embeddings_source, sparse_gradients)

        if isinstance(rnn_cell, RNNSpec):
            rnn_size = cell_spec(rnn_cell, rnn_size).num_units
        project = encoder_projection or _default_projection(encoders, rnn_size, dropout)
        self.initial_state = project(self.encoders, rnn_size)
        spec = cell_spec(rnn_cell, self.initial_state.mlp.output_size)
        if spec.direction != "unidirectional":
            raise UserError("rnn_cell cannot be bidirectional in a decoder")
        self.feeding = Dense(width + self.context_size, width) if attention_on_input else None
        self.cell = spec.build(width)
        self.conditional = self._conditional_cell(spec) if conditional_gru else None
        for attention in self.attentions:
            attention.bind(self.cell.output_size, width)

        projection = output_projection or nonlinear_output(self.cell.output_size)
        self.projects_embedding = projection.reads_embedding
        joined = self.cell.output_size + width * projection.reads_embedding + self.context_size
        self.projection = projection.build(joined)
        self.create_output_layer(projection.size)

    def _conditional_cell(self, spec: RNNSpec) -> FusedRNN | None:
        if not spec.rnn_mode.startswith("gru") or not self.attentions:
            log.warning("conditional_gru has no effect without a GRU and an attention")
            return None
        return replace(spec, num_layers=1, dropout=0.0).build(self.context_size)

    @once_per_batch
    def start(self, run: Run) -> State:
        first = self.dropout(self.initial_state(run))
        memory = [attention.memory(run) for attention in self.attentions]
        carried = Carried(
            self.cell.state_from(first),
            first[:, : self.cell.output_size],
            first.new_zeros(len(first), self.context_size),
            [a.first_carried(own) for a, own in zip(self.attentions, memory, strict=True)],
        )
        # The first entry tells `step` how many examples there are.
        return State([first[:, :0], *memory], carried)

    def step(self, state: State, tokens: Tensor) -> Step:
        embedded = self.dropout(self.embeddings(tokens))
        carried, attended = self._advance(state, embedded)
        logits = self.logits_of(self._project(carried.output, embedded, carried.contexts))
        pairs = zip(self.attentions, attended, strict=True)
        return Step(logits, State(state.memory, carried), {a: own.weights for a, own in pairs})

    def hidden_states(self, run: Run, inputs: Tensor, layout: Ragged) -> Tensor:
        embedded = self.dropout(self.embeddings(inputs))
        state = self.start(run)
        if all(type(attention) is Attention for attention in self.attentions):
            pairs = zip(cast(list[Attention], self.attentions), state.memory[1:], strict=True)
            memories = [attention.with_weights(memory) for attention, memory in pairs]
            arguments = embedded, layout.packing, state.carried.cell, self.cell, memories
            outputs, contexts = attention_rnn(*arguments, feeding=self.feeding, **self._wiring())
        else:
            outputs, contexts = self._step_through(state, embedded, layout.packing)
        return self._project(outputs, embedded, contexts)

    def _wiring(self) -> dict[str, Any]:
        return {
            "conditional": self.conditional,
            "dropout": self.dropout.p if self.training else 0.0,
            "drop_state": self.drop_state,
        }

    def _advance(self, state: State, embedded: Tensor) -> tuple[Carried, list[Attended]]:
        (examples, *memory), old = state
        by_example = Regular(len(examples))
        attended: list[Attended] = []
        cell_input = embedded
        if self.feeding is not None:  # applied here, since a sentinel reads what the cell reads
            cell_input = self.dropout(self.feeding(torch.cat([embedded, old.contexts], 1)))

        def attend(new_state: Tensor) -> Tensor:
            query = Query(*map(by_example.unpack, (new_state, old.output, cell_input)))
            for attention, own, kept in zip(self.attentions, memory, old.attentions, strict=True):
                attended.append(attention.attend(own, query, kept))
            return torch.cat([new_state[:, :0], *(by_example.pack(a.context) for a in attended)], 1)

        output, contexts, cell = attention_step(
            cell_input, old.cell, attend, self.context_size, self.cell, **self._wiring()
        )
        return Carried(cell, output, contexts, [own.carried for own in attended]), attended

    def _step_through(
        self, state: State, embedded: Tensor, packing: Packing
    ) -> tuple[Tensor, Tensor]:
        """What `attention_rnn` computes, for any attention."""
        state = select(state, packing.order, packing.order)
        truncate = self.cell.spec.truncate
        steps = []
        for time, inputs in enumerate(embedded.split([s.stop - s.start for s in packing.spans])):
            state = map_tensors(itemgetter(slice(len(inputs))), state)
            if truncate and time and time % truncate == 0:
                state = State(state.memory, map_tensors(Tensor.detach, state.carried))
            steps.append(self._advance(state, inputs)[0])
            state = State(state.memory, steps[-1])
        return torch.cat([s.output for s in steps]), torch.cat([s.contexts for s in steps])

    def _project(self, outputs: Tensor, embedded: Tensor, contexts: Tensor) -> Tensor:
        joined = [outputs, embedded, contexts] if self.projects_embedding else [outputs, contexts]
        hidden: Tensor = self.projection(torch.cat(joined, 1))
        return hidden


def _default_projection(
    encoders: Sequence[Stateful], rnn_size: int | None, dropout: float
) -> EncoderProjection:
    if not encoders:
        return projections.empty_initial_state
    if rnn_size is None:
        return projections.concat_encoder_projection
    return projections.linear_encoder_projection(dropout)
