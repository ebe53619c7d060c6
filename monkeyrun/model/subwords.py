"""From an encoder that reads a limited number of subwords to one state for each word."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor

Pooling = Literal["first", "last", "mean"]
Piece = TypeVar("Piece")


class Sentence(NamedTuple, Generic[Piece]):
    """Its `pieces`, and for each word the places of its own, of which it has at least one."""

    pieces: list[Piece]
    words: list[range]


class Windows(Generic[Piece]):
    """A batch of sentences as `rows` of at most `capacity` pieces.

    A longer sentence becomes windows that overlap by half, and each piece has its state from the
    one in which it is most central. The encoder puts `offset` symbols before a row's pieces.
    """

    def __init__(
        self, sentences: Sequence[Sentence[Piece]], capacity: int, offset: int, pooling: Pooling
    ) -> None:
        self.rows: list[list[Piece]] = []
        self.lengths = torch.tensor([len(sentence.words) for sentence in sentences])
        self.time = max(int(self.lengths.max()), 1)
        owners: list[int] = []
        links: list[tuple[int, int, int, int]] = []
        for example, (pieces, words) in enumerate(sentences):
            last = max(len(pieces) - capacity, 0)
            starts = [*range(0, last, max(capacity // 2, 1)), last]
            for place, span in enumerate(words, example * self.time):
                chosen = {"first": span[:1], "last": span[-1:], "mean": span}[pooling]
                for piece in chosen:
                    window = _most_central(piece, starts, capacity) if last else 0
                    position = offset + piece - starts[window]
                    links.append((len(self.rows) + window, position, place, len(chosen)))
            self.rows += [pieces[start : start + capacity] for start in starts]
            owners += [example] * len(starts)
        self._owners = torch.tensor(owners)
        self._links = torch.tensor(links, dtype=torch.int64).reshape(-1, 4).T

    def by_word(self, states: Tensor) -> Tensor:
        """(rows, positions, size) to (batch, time, size), which is zero at padding."""
        rows, positions, places, counts = self._links.to(states.device)
        words = states.new_zeros(len(self.lengths) * self.time, states.shape[2])
        words = words.index_add(0, places, states[rows, positions] / counts.unsqueeze(1))
        return words.view(len(self.lengths), self.time, -1)

    def by_sentence(self, outputs: Tensor) -> Tensor:
        """(rows, size) to (batch, size): the mean over a sentence's windows."""
        owners = self._owners.to(outputs.device)
        sums = outputs.new_zeros(len(self.lengths), outputs.shape[1]).index_add(0, owners, outputs)
        return sums / owners.bincount().unsqueeze(1)


def _most_central(piece: int, starts: Sequence[int], capacity: int) -> int:
    distances = [abs(2 * (piece - start) + 1 - capacity) for start in starts]
    return distances.index(min(distances))
