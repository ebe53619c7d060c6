"""One column of a table, as spreadsheets and scripts save them."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.files import MAX_LINE_LENGTH, read_lines
from monkeyrun.readers.reader import FileReader, Tokenizer, normalize

log = logging.getLogger(__name__)

Rows = Iterator[tuple[int, list[str]]]

# So many rows are searched for the header, and for signs of quoting.
_FIRST_ROWS = 20
_EXCEL_DELIMITER = re.compile("sep=(.) *")
_QUOTED = re.compile(r'\s*".*"\s*')


@dataclass(frozen=True, eq=False)
class TableReader(FileReader):
    """Reads the column with a number, counted from 1, or with a name in the header."""

    column: int | str
    delimiter: str
    quotechar: str | None
    encoding: str
    header: bool
    skip_rows: int
    tokenize: Tokenizer
    _warned_of: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.column, int) and self.column < 1:
            raise UserError("columns are counted from 1", "use 1 for the first", key="column")
        if len(self.delimiter) != 1 or self.delimiter == self.quotechar:
            raise UserError("the delimiter must be one character, no quote", key="delimiter")
        if len(self.quotechar or "") > 1:
            raise UserError("the quote must be one character", key="quotechar")
        if self.skip_rows < 0:
            raise UserError("the number of rows cannot be negative", key="skip_rows")

    def parse(self, text: str) -> list[str]:
        return self.tokenize(text)

    def join(self, tokens: Sequence[str]) -> str:
        return self.tokenize.join(tokens)

    def records(self, path: str) -> Iterator[tuple[int, list[str]]]:
        rows = empty = first_empty = 0
        for number, cell in self._cells(path):
            tokens = self.tokenize(cell)
            rows, empty = rows + 1, empty + (not tokens)
            first_empty = first_empty or (0 if tokens else number)
            yield number, tokens
        if empty and path not in self._warned_of:
            self._warned_of.add(path)
            message = "%s:%d: column %s is empty, in %d of %d rows; pass any title with skip_rows"
            log.warning(message, path, first_empty, self.column, empty, rows)

    def _cells(self, path: str) -> Iterator[tuple[int, str]]:
        rows = (row for row in self._rows(path) if any(map(str.strip, row[1])))
        first_rows = list(islice(rows, _FIRST_ROWS))
        if not first_rows:
            return
        self._check_quoting(first_rows, path)
        top, index = self._find_column(first_rows, path)
        top_number, top_cells = first_rows[top]
        width, has_header = len(top_cells), self.header or isinstance(self.column, str)
        for number, cells in chain(first_rows[top + has_header :], rows):
            if index >= len(cells):
                raise self._missing_column(cells, Location(path, number))
            if len(cells) > width and self._has_split_cell(cells, width, has_header):
                raise UserError(
                    f"the row has {len(cells)} cells, but line {top_number} has {width}",
                    self._other_delimiter(top_cells)
                    or f"quote cells that hold {self.delimiter!r} and read them with csv_reader, "
                    "or pass a title with skip_rows",
                    where=Location(path, number),
                )
            yield number, cells[index]

    def _has_split_cell(self, cells: list[str], width: int, has_header: bool) -> bool:
        """Whether a row is too wide by mistake. Plain rows may end in optional columns."""
        if has_header or self.quotechar:
            return any(map(str.strip, cells[width:]))
        opened = any(cell.startswith('"') and cell.count('"') == 1 for cell in cells[:width])
        return opened and self.quotechar is None

    def _rows(self, path: str) -> Rows:
        lines = islice(read_lines(path, self.encoding), self.skip_rows, None)
        start, delimiter, first = self.skip_rows + 1, self.delimiter, next(lines, "")
        if declared := _EXCEL_DELIMITER.fullmatch(first):
            delimiter, first = declared[1], ""
        if not self.quotechar:
            yield from enumerate((line.split(delimiter) for line in chain([first], lines)), start)
            return
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        table = csv.reader(
            (line.rstrip(" ") + "\n" for line in chain([first], lines)),
            delimiter=delimiter,
            quotechar=self.quotechar,
            skipinitialspace=True,
            strict=True,  # or else a stray quote swallows the following rows
        )
        number = start
        try:
            for cells in table:
                yield number, cells
                number = start + table.line_num
        except csv.Error as error:
            raise UserError(
                f"the row's quotes do not pair up: {error}",
                'check the delimiter; double each quote inside a quoted cell, or set quotechar=""',
                where=Location(path, number),
            ) from None

    def _check_quoting(self, rows: list[tuple[int, list[str]]], path: str) -> None:
        if self.quotechar is None and all(
            _QUOTED.fullmatch(cell) for _, cells in rows for cell in cells if cell
        ):
            raise UserError(
                "every cell is in quotes, which would become a part of its text",
                'use csv_reader with delimiter="\\t", or keep the quotes with quotechar=""',
                where=Location(path, rows[0][0]),
            )

    def _find_column(self, rows: list[tuple[int, list[str]]], path: str) -> tuple[int, int]:
        """Which of the rows is the table's top, and the index of the column."""
        if isinstance(self.column, int):
            return 0, self.column - 1
        for top, (number, cells) in enumerate(rows):
            names = list(map(_column_name, cells))
            if (count := names.count(_column_name(self.column))) == 1:
                return top, names.index(_column_name(self.column))
            if count:
                cause = f"{count} columns are named {self.column}"
                raise UserError(cause, "give the column's number", where=Location(path, number))
        number, cells = max(rows, key=lambda row: len(row[1]))
        if fix := self._other_delimiter(rows[0][1]):
            number = rows[0][0]
        fix = fix or suggest(self.column, map(str.strip, cells))
        raise UserError(f"no column is named {self.column}", fix, where=Location(path, number))

    def _missing_column(self, cells: list[str], where: Location) -> UserError:
        return UserError(
            f"column {self.column} is missing: split at {self.delimiter!r}, "
            f"the row has {len(cells)}",
            self._other_delimiter(cells) or "complete the row, or pass a title with skip_rows",
            where=where,
        )

    def _other_delimiter(self, cells: list[str]) -> str:
        found = [mark for mark in "\t;|," if mark != self.delimiter and mark in cells[0]]
        if len(cells) > 1 or not found:
            return ""
        return f'if {found[0]!r} parts the cells, set delimiter="{repr(found[0])[1:-1]}"'


def _column_name(cell: str) -> str:
    return " ".join(normalize(cell, "NFC").casefold().split())
