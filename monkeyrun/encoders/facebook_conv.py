"""The encoder of convolutional sequence-to-sequence learning."""

import logging

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.bounds import Depth, Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.sequence import EmbeddedFactorSequence
from monkeyrun.model.stateful import AlignedWithInput, TemporalStatefulWithOutput
from monkeyrun.nn.layers import Dense, TimeConvolution, masked_max

log = logging.getLogger(__name__)


class SentenceEncoder(AlignedWithInput, TemporalStatefulWithOutput):
    """Gated convolutions over embeddings of words and positions (Gehring et al. 2017).

    The output is the maximum over time. As in Neural Monkey, `dropout` has no effect.
    """

    input_sequence: EmbeddedFactorSequence

    def __init__(
        self,
        input_sequence: EmbeddedFactorSequence,
        conv_features: Size,
        encoder_layers: Depth,
        kernel_width: Size = 5,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        if input_sequence.max_length is None:
            raise UserError("input_sequence has no length limit", "set its max_length")
        if dropout:
            log.warning("facebook_conv.SentenceEncoder's dropout has no effect")
        self.input_sequence = input_sequence
        self.dimension = self.output_size = conv_features
        width = input_sequence.dimension
        positions = input_sequence.max_length + input_sequence.add_start_symbol
        self.positions = nn.Parameter(torch.randn(positions, width) * 0.1)
        self.projection = Dense(width, conv_features)
        self.convolutions = nn.ModuleList(
            TimeConvolution(conv_features, 2 * conv_features, kernel_width)
            for _ in range(encoder_layers)
        )
        self.shortcut = Dense(width, conv_features)

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        mask = self.temporal_mask(run).unsqueeze(-1)
        embedded = self.input_sequence.temporal_states(run) + self.positions[: mask.shape[1]]
        states = self.projection(embedded)
        for convolution in self.convolutions:
            states = states + F.glu(convolution(states * mask))
        return torch.add(states, self.shortcut(embedded))

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return masked_max(self.temporal_states(run), self.temporal_mask(run))
