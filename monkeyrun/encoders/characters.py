"""Words embedded from their spelling."""

import torch
from torch import Tensor

from monkeyrun.bounds import Size
from monkeyrun.encoders.recurrent import RecurrentLayer
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.cells import cell_spec
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.model.stateful import AlignedWithInput
from monkeyrun.nn.layers import embedding_table
from monkeyrun.nn.layout import Ragged
from monkeyrun.nn.packing import Packing
from monkeyrun.vocabulary import PAD, Vocabulary

_LONGEST = 40  # of a longer word, the middle is left out


class CharacterEncoder(AlignedWithInput):
    """Joins each word's embedding with a bidirectional GRU's reading of its characters.

    So an unknown word still has its spelling (Ling et al. 2015). The alphabet is that of the
    words in the vocabulary of `input_sequence`.
    """

    input_sequence: EmbeddedSequence

    def __init__(
        self, input_sequence: EmbeddedSequence, embedding_size: Size, rnn_size: Size
    ) -> None:
        super().__init__()
        self.input_sequence = input_sequence
        self.alphabet = Vocabulary(sorted(set("".join(input_sequence.vocabulary.words))))
        self.embeddings = embedding_table(len(self.alphabet), embedding_size, scaled=False)
        spec = cell_spec("NematusGRU", rnn_size)
        self.recurrent = RecurrentLayer(embedding_size, spec, "bidirectional")
        self.dimension = input_sequence.dimension + 2 * rnn_size

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        embedded = self.input_sequence.temporal_states(run)
        types = {"": 0}  # each is read once, and the first is the padding's
        rows = [
            [types.setdefault(word, len(types)) for word in words]
            for words in self.input_sequence.words(run)
        ]
        spellings = [[self.alphabet.index(c) for c in _shortened(word)] for word in types]
        lengths = torch.tensor([len(spelling) for spelling in spellings])
        layout = Ragged(Packing(lengths, run.device), max(int(lengths.max()), 1))
        characters = layout.pack(_padded(spellings, layout.time, run))
        _, readings = self.recurrent(self.embeddings(characters), layout)
        by_word = torch.nn.functional.embedding(_padded(rows, embedded.shape[1], run), readings)
        return torch.cat([embedded, by_word], -1)


def _shortened(word: str) -> str:
    return word if len(word) <= _LONGEST else word[: _LONGEST // 2] + word[-_LONGEST // 2 :]


def _padded(rows: list[list[int]], width: int, run: Run) -> Tensor:
    return torch.tensor([row + [PAD] * (width - len(row)) for row in rows]).to(run.device)
