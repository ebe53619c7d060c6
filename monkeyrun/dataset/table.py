"""Parallel columns in memory: a whole dataset, or the buffer of a streaming one."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monkeyrun.dataset.columns import Column, Integers, TextColumn, is_text
from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.vocabulary import UNK, Vocabulary

log = logging.getLogger(__name__)

MAX_TOKENS = 16_384
"""The longest line that a part without a length limit of its own accepts."""


@dataclass(frozen=True)
class Origin:
    """The dataset that tables come from, and what its user has been told about it already."""

    name: str
    locate: Callable[[str, int], Location]
    join: Callable[[str, Sequence[str]], str] = lambda series, tokens: " ".join(tokens)
    told: set[Hashable] = field(default_factory=set)

    def tell_once(self, topic: Hashable, level: int, message: str) -> None:
        if topic not in self.told:
            self.told.add(topic)
            log.log(level, "Dataset %s: %s", self.name, message)


class Table:
    """Columns of equal length, whose rows are the examples at `positions` of a dataset."""

    def __init__(self, columns: dict[str, Column], positions: Integers, origin: Origin) -> None:
        self.columns = columns
        self.positions = positions
        self._origin = origin
        self._lookups: dict[tuple[str, Vocabulary], Integers] = {}
        self._checked_limits: set[tuple[str, int | None]] = set()

    def __len__(self) -> int:
        return len(self.positions)

    def column(self, series: str) -> Column:
        if series not in self.columns:
            cause = f"the dataset {self._origin.name} has no series {series}"
            raise UserError(cause, suggest(series, self.columns))
        return self.columns[series]

    def where(self, series: str, row: int) -> Location:
        return self._origin.locate(series, int(self.positions[row]))

    def longest(self, series: Iterable[str]) -> Integers:
        """For each row, the greatest length among those of the series that the table has."""
        lengths = np.zeros(len(self), np.int64)
        for name in self.columns.keys() & series:
            np.maximum(lengths, self.columns[name].lengths, out=lengths)
        return lengths

    def text(self, series: str) -> TextColumn:
        """The column, which must hold tokens."""
        column = self.column(series)
        if isinstance(column, TextColumn):
            return column
        row, item = next((row, item) for row, item in enumerate(column) if not is_text(item))
        raise UserError(
            f"the series {series} must hold lists of tokens, but has {repr(item)[:60]}",
            "read it with a text reader, and check its preprocessors",
            where=self.where(series, row),
        )

    def text_within(self, series: str, limit: int | None) -> TextColumn:
        """`text`, after saying how many lines the limit cuts, or refusing one that has none."""
        column = self.text(series)
        if (series, limit) not in self._checked_limits:
            self._check_limit(series, column.lengths, limit)
            self._checked_limits.add((series, limit))
        return column

    def line(self, series: str, item: Any) -> str | None:
        if isinstance(item, str):
            return item.removesuffix("\n")
        return self._origin.join(series, item) if is_text(item) else None

    def indices(
        self, series: str, rows: Integers, vocabulary: Vocabulary, limit: int | None
    ) -> Integers:
        """The rows' indices in the vocabulary, as (batch, time) padded with zeros."""
        column = self.text_within(series, limit)
        if (series, vocabulary) not in self._lookups:
            self._lookups[series, vocabulary] = self._look_up(series, column, vocabulary)
        return column.padded(rows, self._lookups[series, vocabulary], limit)

    def _check_limit(self, series: str, lengths: Integers, limit: int | None) -> None:
        too_long = np.flatnonzero(lengths > (MAX_TOKENS if limit is None else limit))
        if not len(too_long):
            return
        if limit is None:
            raise UserError(
                f"the line has {lengths[too_long[0]]:,} tokens, over the limit of {MAX_TOKENS:,}",
                f"split it, or give the part that reads {series} a maximum length",
                where=self.where(series, too_long[0]),
            )
        message = f"{len(too_long):,} of {len(self):,} lines of {series} are cut to {limit} tokens"
        self._origin.tell_once((series, limit), logging.INFO, message)

    def _look_up(self, series: str, column: TextColumn, vocabulary: Vocabulary) -> Integers:
        lookup = np.fromiter(map(vocabulary.index, column.types), np.int64)
        unknown = column.type_counts()[lookup == UNK].sum() / max(len(column.ids), 1)
        if unknown > 0.5:
            self._origin.tell_once(
                (series, vocabulary),
                logging.WARNING,
                f"{unknown:.0%} of the tokens of {series} are unknown to the vocabulary; "
                "check that both are tokenized and cased alike",
            )
        return lookup
