"""A convolutional sentence classifier's encoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.bounds import Count, Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Part, Run, once_per_batch
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.model.stateful import Stateful
from monkeyrun.nn.layers import Dropout, Layers, length_mask, masked_max
from monkeyrun.vocabulary import Vocabulary


class SequenceCNNEncoder(Stateful):
    """Embeddings, convolutions, and the maximum of each over time (Kim 2014).

    `filters` are `(width, count)`. A sentence shorter than a filter is filled up with zeros.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        data_id: str,
        embedding_size: Size,
        filters: Sequence[tuple[Size, Size]],
        max_input_len: Count | None = None,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        if not filters:
            raise UserError("filters is empty", "give some, such as [(3, 100)]")
        self.input_sequence = EmbeddedSequence(vocabulary, data_id, embedding_size, max_input_len)
        self.embeddings = self.input_sequence.embeddings  # held here too, so `reuse` shares them
        self.dropout = Dropout(dropout)
        self.widths = [width for width, _ in filters]
        self.convolutions = Layers(nn.Conv1d(embedding_size, n, w) for w, n in filters)
        self.output_size = sum(count for _, count in filters)

    def inner_parts(self) -> dict[str, Part]:
        return {"input": self.input_sequence}

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        sequence = self.input_sequence
        embedded = sequence.temporal_states(run) * sequence.temporal_mask(run).unsqueeze(-1)
        channels = self.dropout(embedded).transpose(1, 2)
        channels = F.pad(channels, (0, max(max(self.widths) - channels.shape[2], 0)))
        pooled = []
        for width, convolution in zip(self.widths, self.convolutions, strict=True):
            features = torch.relu(convolution(channels)).transpose(1, 2)
            windows = (sequence.lengths(run) - width + 1).clamp(min=1)
            pooled.append(masked_max(features, length_mask(windows, features.shape[1], run.device)))
        return torch.cat(pooled, 1)
