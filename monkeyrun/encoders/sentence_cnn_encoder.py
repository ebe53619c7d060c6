"""A character-level encoder that shortens its input."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Depth, Rate, Size
from monkeyrun.encoders.recurrent import RecurrentLayer
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.cells import cell_spec
from monkeyrun.model.stateful import TemporalStateful, TemporalStatefulWithOutput
from monkeyrun.nn.layers import Dense, Dropout, Layers, TimeConvolution, length_mask, take_positions
from monkeyrun.nn.layout import Ragged
from monkeyrun.nn.packing import Packing


class Highway(nn.Module):
    """A layer with a gate that lets its input through (Srivastava et al. 2015)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = Dense(size, size)
        self.transform = Dense(size, size)
        nn.init.constant_(self.gate.bias, -1)

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.sigmoid(self.gate(x)) * (torch.relu(self.transform(x)) - x)


class SentenceCNNEncoder(TemporalStatefulWithOutput):
    """Convolutions, max-pooled over segments, highways and a bidirectional GRU (Lee et al. 2017).

    `filters` are `(width, count)`.
    """

    def __init__(
        self,
        input_sequence: TemporalStateful,
        segment_size: Size,
        highway_depth: Depth,
        rnn_size: Size,
        filters: Sequence[tuple[Size, Size]],
        dropout: Rate = 0.0,
        use_noisy_activations: bool = False,
    ) -> None:
        super().__init__()
        if use_noisy_activations:
            fix = "remove the key; dropout regularises this encoder"
            raise UserError("use_noisy_activations is not supported", fix)
        if not filters:
            raise UserError("filters is empty", "give some, such as [(3, 100)]")
        self.input_sequence = input_sequence
        self.segment_size = segment_size
        self.dropout = Dropout(dropout)
        self.convolutions = Layers(
            TimeConvolution(input_sequence.dimension, count, width) for width, count in filters
        )
        features = sum(count for _, count in filters)
        self.highways = Layers(Highway(features) for _ in range(highway_depth))
        self.recurrent = RecurrentLayer(features, cell_spec("GRU", rnn_size), "bidirectional")
        self.dimension = self.output_size = 2 * rnn_size

    @once_per_batch
    def _encoded(self, run: Run) -> tuple[Tensor, Tensor]:
        sequence = self.input_sequence
        inputs = sequence.temporal_states(run) * sequence.temporal_mask(run).unsqueeze(-1)
        inputs = self.dropout(inputs)
        features = torch.relu(torch.cat([layer(inputs) for layer in self.convolutions], -1))
        segments = self._pool(features, sequence.lengths(run).unsqueeze(1))
        for highway in self.highways:
            segments = highway(segments)
        layout = Ragged(Packing(self.lengths(run), run.device), segments.shape[1])
        (rows,), final = self.recurrent(layout.pack(segments), layout)
        return layout.unpack(rows), final

    def _pool(self, features: Tensor, lengths: Tensor) -> Tensor:
        """The maximum over each segment. Half of what a sentence lacks goes in front of it."""
        count = -(-features.shape[1] // self.segment_size)
        positions = torch.arange(count * self.segment_size) - (-lengths % self.segment_size) // 2
        # The first or last real position again leaves a maximum as it is.
        shifted = take_positions(features, positions.minimum(lengths - 1))
        return torch.unflatten(shifted, 1, (count, self.segment_size)).amax(2)

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self._encoded(run)[0]

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return length_mask(self.lengths(run), self.temporal_states(run).shape[1], run.device)

    def lengths(self, run: Run) -> Tensor:
        return -(-self.input_sequence.lengths(run) // self.segment_size)

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self._encoded(run)[1]
