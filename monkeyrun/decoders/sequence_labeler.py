"""One label for each position of a sequence."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from monkeyrun.bounds import Count, Rate, Size
from monkeyrun.decoders.head import PositionwiseHead
from monkeyrun.errors import UserError
from monkeyrun.functions import identity
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import Tokens, read_tokens
from monkeyrun.model.sequence import EmbeddedFactorSequence, EmbeddedSequence, text_inputs
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.nn.layers import MLP, Activation, Dense
from monkeyrun.vocabulary import Vocabulary

log = logging.getLogger(__name__)


class _Labeler(PositionwiseHead):
    def __init__(
        self,
        encoders: Sequence[TemporalStateful],
        vocabulary: Vocabulary,
        data_id: str,
        max_output_len: int | None,
        hidden: tuple[int | None, Activation, float],
        symbols: tuple[bool, bool],
    ) -> None:
        super().__init__()
        if not encoders:
            raise UserError("encoders is empty", "list at least one")
        self.encoders = list(encoders)
        self._texts = text_inputs(encoders[0])
        self.vocabulary = vocabulary
        self.data_id = data_id
        self.max_output_len = max_output_len
        self.add_start_symbol, self.add_end_symbol = symbols
        if any(_gives_away(encoder, data_id, self.add_start_symbol) for encoder in encoders):
            log.warning(
                "a labeler of %s reads its own answers. A language model needs add_start_symbol on "
                "its input, add_end_symbol on the labeler, and layers that run forward",
                data_id,
            )
        size, activation, dropout = hidden
        width = sum(encoder.dimension for encoder in encoders)
        self.hidden = MLP(width, [size] if size else [], activation, dropout)

    def _hidden_states(self, run: Run) -> Tensor:
        time = max(int(self.lengths(run).max()), 1)
        states = [encoder.temporal_states(run)[:, :time] for encoder in self.encoders]
        hidden: Tensor = self.hidden(states[0] if len(states) == 1 else torch.cat(states, -1))
        return hidden

    @once_per_batch
    def lengths(self, run: Run) -> Tensor:
        first, *others = self.encoders
        for other in others:
            for row in torch.nonzero(other.lengths(run) != first.lengths(run)).flatten().tolist():
                series = next(iter(run.plan.series()))
                raise UserError(
                    f"{self.name} cannot join {first.lengths(run)[row]} states of {first.name} "
                    f"with {other.lengths(run)[row]} of {other.name}",
                    "give its encoders aligned inputs and equal limits",
                    where=run.batch.where(series, row),
                )
        return first.lengths(run)

    @once_per_batch
    def targets(self, run: Run) -> Tokens:
        """The labels, less those of the words that a limit of the encoder has cut off."""
        symbols = {"start": self.add_start_symbol, "end": self.add_end_symbol}
        labels = read_tokens(
            run.batch, self.data_id, self.vocabulary, self.max_output_len, **symbols
        )
        states = self.lengths(run).numpy()
        wanted = labels.counts + self.add_start_symbol + self.add_end_symbol
        texts = self._texts
        if (states == wanted).all() and not any(_is_cut(text, run) for text in texts):
            return labels
        if len(texts) == 1 and (texts[0].lengths(run).numpy() == states).all():
            run.batch.check_aligned(texts[0].data_ids[0], self.data_id)
            if texts[0].add_start_symbol == self.add_start_symbol:
                real = np.arange(labels.indices.shape[1]) < states[:, None]
                lengths = np.minimum(labels.lengths, states)
                return Tokens(labels.indices * real, lengths, labels.counts)
        for row in np.flatnonzero(states != labels.lengths):
            raise UserError(
                f"{self.name} has {labels.lengths[row]} labels for {states[row]} states here",
                "give each state one label: set limits and start symbols alike on both sides, and "
                "subword_pooling for an encoder from_experiment",
                where=run.batch.where(self.data_id, int(row)),
            )
        return labels


def _gives_away(encoder: TemporalStateful, labels: str, start_symbol: bool) -> bool:
    """Whether the encoder reads the labels' own series, and not one position late."""
    texts = (text for text in text_inputs(encoder) if labels in text.data_ids)
    return any(start_symbol or not text.add_start_symbol for text in texts)


def _is_cut(text: EmbeddedFactorSequence, run: Run) -> bool:
    return text.max_length is not None and text.factors(run)[0].counts.max() > text.max_length


class SequenceLabeler(_Labeler):
    """A softmax on each state of the encoders, after an optional hidden layer with dropout."""

    def __init__(
        self,
        encoders: Sequence[TemporalStateful],
        vocabulary: Vocabulary,
        data_id: str,
        max_output_len: Count | None = None,
        hidden_dim: Size | None = None,
        activation: Activation = torch.relu,
        dropout: Rate = 0.0,
        add_start_symbol: bool = False,
        add_end_symbol: bool = False,
    ) -> None:
        hidden, symbols = (hidden_dim, activation, dropout), (add_start_symbol, add_end_symbol)
        super().__init__(encoders, vocabulary, data_id, max_output_len, hidden, symbols)
        if dropout and not hidden_dim:
            log.warning("SequenceLabeler's dropout has no effect without hidden_dim")
        self.output = Dense(self.hidden.output_size, len(vocabulary))

    @once_per_batch
    def features(self, run: Run) -> Tensor:
        return self._hidden_states(run)

    def output_layer(self, run: Run) -> tuple[Tensor, Tensor]:
        return self.output.weight, self.output.bias


class EmbeddingsLabeler(_Labeler):
    """A `SequenceLabeler` whose output layer is the embeddings of `embedded_sequence`.

    States of another width are projected. Without `train_embeddings`, this use of the embeddings
    gives them no gradient.
    """

    def __init__(
        self,
        encoders: Sequence[TemporalStateful],
        embedded_sequence: EmbeddedSequence,
        data_id: str,
        max_output_len: Count | None = None,
        hidden_dim: Size | None = None,
        activation: Activation = torch.relu,
        train_embeddings: bool = True,
        dropout: Rate = 0.0,
        add_start_symbol: bool = False,
        add_end_symbol: bool = False,
    ) -> None:
        hidden, symbols = (hidden_dim, activation, dropout), (add_start_symbol, add_end_symbol)
        vocabulary = embedded_sequence.vocabulary
        super().__init__(encoders, vocabulary, data_id, max_output_len, hidden, symbols)
        self.borrow_from(embedded_sequence)
        self.embeddings = embedded_sequence.tables[0]
        self.train_embeddings = train_embeddings
        width, size = self.hidden.output_size, embedded_sequence.dimension
        self.projection = MLP(width, [] if width == size else [size], identity, dropout)

    @once_per_batch
    def features(self, run: Run) -> Tensor:
        features: Tensor = self.projection(self._hidden_states(run))
        return features

    def output_layer(self, run: Run) -> tuple[Tensor, None]:
        weight = self.embeddings.weight
        return weight if self.train_embeddings else weight.detach(), None
