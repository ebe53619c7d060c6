"""The items of one series in memory."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sized
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


class ObjectColumn:
    """Items of any kind, such as arrays."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items = list(items)
        self.lengths: Integers = np.fromiter(map(_length, self._items), np.int64)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def take(self, rows: Integers) -> list[Any]:
        return [self._items[row] for row in rows.tolist()]


class TextColumn:
    """Lists of tokens at four bytes a token: `ids` point into `types`, the distinct tokens."""

    def __init__(self, types: list[str], ids: NDArray[np.intc], lengths: Integers) -> None:
        self.types = types
        self.ids = ids
        self.lengths = lengths
        self._offsets = np.concatenate([[0], np.cumsum(lengths)])

    def __iter__(self) -> Iterator[list[str]]:
        return (self._tokens(start, end) for start, end in pairwise(self._offsets))

    def take(self, rows: Integers) -> list[list[str]]:
        starts, ends = self._offsets[rows].tolist(), self._offsets[rows + 1].tolist()
        return list(map(self._tokens, starts, ends))

    def _tokens(self, start: int, end: int) -> list[str]:
        return [self.types[number] for number in self.ids[start:end].tolist()]

    def type_counts(self) -> Integers:
        """How often each of `types` occurs."""
        return np.bincount(self.ids, minlength=len(self.types))

    def padded(self, rows: Integers, lookup: Integers, limit: int | None) -> Integers:
        """`lookup` of the first `limit` ids of each row, as (batch, time) padded with zeros."""
        lengths = self.lengths[rows] if limit is None else self.lengths[rows].clip(max=limit)
        steps = np.arange(lengths.max(initial=0))
        real = steps < lengths[:, None]
        result = np.zeros(real.shape, np.int64)
        result[real] = lookup[self.ids[(self._offsets[rows, None] + steps)[real]]]
        return result


Column = ObjectColumn | TextColumn


def collect(items: Iterable[Any]) -> Column:
    """Stores the items, compactly if all are lists of tokens. It never holds those as lists."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    ids, lengths = array("i"), array("q")

    def text_so_far() -> TextColumn:
        return TextColumn(list(numbers), np.asarray(ids, np.intc), np.asarray(lengths, np.int64))

    remaining = iter(items)
    for item in remaining:
        if not is_text(item):
            return ObjectColumn(chain(text_so_far(), [item], remaining))
        ids.extend(map(numbers.__getitem__, item))
        lengths.append(len(item))
    return text_so_far()


def is_text(item: Any) -> bool:
    """Whether the item is a list of tokens."""
    if type(item) not in (list, tuple):
        return False
    try:
        "".join(item)  # by far the quickest test that all are strings
    except TypeError:
        return False
    return True


def _length(item: Any) -> int:
    return len(item) if isinstance(item, Sized) and getattr(item, "ndim", None) != 0 else 1
