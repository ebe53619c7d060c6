"""Structured self-attentive sentence embeddings."""

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Rate, Size
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import TemporalStateful, TemporalStatefulWithOutput
from monkeyrun.nn.layers import Dense, Dropout, masked_softmax


class AttentiveEncoder(TemporalStatefulWithOutput):
    """One weighted mean of a sequence for each head (Lin et al. 2017); the output joins them."""

    def __init__(
        self,
        input_sequence: TemporalStateful,
        hidden_size: Size,
        num_heads: Size,
        output_size: Size | None = None,
        state_proj_size: Size | None = None,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        self.input_sequence = input_sequence
        self.num_heads = num_heads
        width = input_sequence.dimension
        self.dimension = state_proj_size or width
        joined = num_heads * self.dimension
        self.output_size = output_size or joined
        self.dropout = Dropout(dropout)
        self.hidden = Dense(width, hidden_size, bias=False)
        self.scores = Dense(hidden_size, num_heads, bias=False)
        self.state_projection = Dense(width, state_proj_size) if state_proj_size else nn.Identity()
        self.output_projection = Dense(joined, output_size) if output_size else nn.Identity()

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        states = self.dropout(self.input_sequence.temporal_states(run))
        scores = self.scores(torch.tanh(self.hidden(states))).transpose(1, 2)
        weights = masked_softmax(scores, self.input_sequence.temporal_mask(run).unsqueeze(1))
        return torch.matmul(weights, self.state_projection(states))

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return torch.ones(len(run.batch), self.num_heads, device=run.device)

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        output: Tensor = self.output_projection(self.temporal_states(run).flatten(1))
        return output
