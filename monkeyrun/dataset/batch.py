"""Some examples of a dataset, as parts see them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monkeyrun.dataset.columns import Integers, collect
from monkeyrun.dataset.table import Origin, Table
from monkeyrun.errors import Location, UserError
from monkeyrun.vocabulary import Vocabulary


class Batch:
    """Rows of a table. It copies nothing until a series is asked for."""

    def __init__(self, table: Table, rows: Integers) -> None:
        self._table = table
        self._rows = rows

    @classmethod
    def of(cls, series: Mapping[str, Iterable[Any]]) -> Batch:
        """A batch of the given items, which come from no file."""
        columns = {name: collect(items) for name, items in series.items()}
        sizes = {name: len(column.lengths) for name, column in columns.items()}
        if len(set(sizes.values())) > 1:
            raise UserError(f"the series have unequal numbers of examples: {sizes}")
        rows = np.arange(max(sizes.values(), default=0))
        origin = Origin("given", lambda name, position: Location(name, position + 1))
        return cls(Table(columns, rows, origin), rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, series: str) -> bool:
        return series in self._table.columns

    def __getitem__(self, series: str) -> Sequence[Any]:
        return self._table.column(series).take(self._rows)

    @property
    def series(self) -> list[str]:
        """The names of the series."""
        return list(self._table.columns)

    @property
    def positions(self) -> Integers:
        """The place of each example in its dataset, counted from 0."""
        return self._table.positions[self._rows]

    def tokens(self, series: str) -> list[list[str]]:
        """The items, which must be lists of no more tokens than a part without a limit takes."""
        return self._table.text_within(series, None).take(self._rows)

    def lines(self, series: str) -> list[str | None]:
        """Each item as the line that its reader made it of, or None if it is no text."""
        return [self._table.line(series, item) for item in self[series]]

    def where(self, series: str, row: int) -> Location:
        """The file and line of an item. This reads the file again, so it is meant for errors."""
        return self._table.where(series, self._rows[row])

    def select(self, rows: slice | Integers | list[int]) -> Batch:
        """The batch of some of the rows, or of none."""
        return Batch(self._table, self._rows[rows])

    def indices(
        self, series: str, vocabulary: Vocabulary, limit: int | None = None
    ) -> tuple[Integers, Integers]:
        """Indices (batch, time), cut to `limit` and padded with zeros, and the uncut lengths."""
        indices = self._table.indices(series, self._rows, vocabulary, limit)
        return indices, self._table.column(series).lengths[self._rows]

    def check_aligned(self, first: str, second: str) -> None:
        """Requires an item of `second`, such as a tag, for each one of `first`, such as a word."""
        counts = [self._table.column(series).lengths[self._rows] for series in (first, second)]
        if len(unequal := np.flatnonzero(counts[0] != counts[1])):
            row = unequal[0]
            raise UserError(
                f"{second} has {counts[1][row]} tokens, "
                f"but {first} has {counts[0][row]} at {self.where(first, row)}",
                "give both series the same tokenization",
                where=self.where(second, row),
            )
