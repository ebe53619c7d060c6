"""One label for each example."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monkeyrun.bounds import Rate, Size
from monkeyrun.decoders.head import PositionwiseHead, joined_outputs, joined_size
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import Tokens, read_tokens
from monkeyrun.model.stateful import Stateful
from monkeyrun.nn.layers import MLP, Activation, Dense
from monkeyrun.vocabulary import Vocabulary


class Classifier(PositionwiseHead):
    """Hidden `layers`, which may be none, and a softmax. The label is an item's first token."""

    def __init__(
        self,
        encoders: Sequence[Stateful],
        vocabulary: Vocabulary,
        data_id: str,
        layers: Sequence[Size],
        activation_fn: Activation = torch.relu,
        dropout: Rate = 0.5,
    ) -> None:
        super().__init__()
        self.encoders = list(encoders)
        self.vocabulary = vocabulary
        self.data_id = data_id
        self.mlp = MLP(joined_size(encoders), layers, activation_fn, dropout)
        self.output = Dense(self.mlp.output_size, len(vocabulary))

    @once_per_batch
    def targets(self, run: Run) -> Tokens:
        return read_tokens(run.batch, self.data_id, self.vocabulary, limit=1)

    @once_per_batch
    def features(self, run: Run) -> Tensor:
        features: Tensor = self.mlp(joined_outputs(self.encoders, run))
        return features.unsqueeze(1)

    def output_layer(self, run: Run) -> tuple[Tensor, Tensor]:
        return self.output.weight, self.output.bias

    def lengths(self, run: Run) -> Tensor:
        return torch.ones(len(run.batch), dtype=torch.int64)
