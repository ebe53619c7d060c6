"""A look at a user's table: its form, and the symbols that its columns are made of."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from unicodedata import normalize

from monkeyrun.config.values import render
from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.readers.plain_text_reader import column_separated_reader
from monkeyrun.readers.reader import Normalization, Tokenizer

_TITLES = frozenset(
    "category class features form grapheme graphemes input ipa label lemma output phoneme "
    "phonemes phones pronunciation sentence source src tags target text tgt transcription "
    "word".split()
)


@dataclass(frozen=True)
class Table:
    """The cells of a file by column, below its title rows and its `header`, if it has any."""

    delimiter: str
    quoted: bool
    title_rows: int
    header: list[str] | None
    columns: list[list[str]]

    @classmethod
    def read(cls, path: str, *others: str) -> Table:
        """The `others` are to be read in the same way."""
        first_lines = list(islice(read_lines(path), 1000))
        delimiter, quoted, rows = _form([line for line in first_lines if line.strip()][:50], path)
        table = cls(delimiter, quoted, _title_rows(first_lines, delimiter), None, [])
        width = min(Counter(map(len, rows)).most_common(1)[0][0], 20)
        columns = [list(table._cells(path, index)) for index in range(width)]
        while columns and not any(columns[-1]):
            columns.pop()
        if len(columns) < 2 or len(columns[0]) < 3:
            cause = "expected at least two columns, and three rows"
            raise UserError(cause, "put one example on each line", where=Location(path))
        header = [column.pop(0) for column in columns] if _has_header(columns) else None
        table = replace(table, header=header, columns=columns)
        for other in others:
            table._check_top(other)
        return table

    def _cells(self, path: str, index: int) -> Iterator[str]:
        """The experiment's own reader, which reports each faulty row, keeps a cell as one token."""
        form = self.delimiter, '"' if self.quoted else None
        reader = column_separated_reader(
            index + 1, *form, separator="\0", skip_rows=self.title_rows
        )
        return map("".join, reader([path]))

    def _check_top(self, path: str) -> None:
        """Skipping a header that is not there would lose an example."""
        title_rows = _title_rows(list(islice(read_lines(path), 1000)), self.delimiter)
        if title_rows != self.title_rows or (
            self.header and next(self._cells(path, 0)).casefold() != self.header[0].casefold()
        ):
            cause = "its title and header rows are not those of the training file"
            raise UserError(cause, "give all files the same, or none", where=Location(path, 1))

    def reader_section(self, series: str, index: int, symbols: Symbols) -> str:
        kind = "csv_reader" if self.quoted else "tsv_reader"
        lines = [f"; {symbols.reason}", f"[{series}_column]"]
        lines += [f"class=readers.plain_text_reader.{kind}", f"column={index + 1}"]
        if self.delimiter != ("," if self.quoted else "\t"):
            lines.append(f'delimiter="{repr(self.delimiter)[1:-1]}"')
        if self.title_rows:
            lines.append(f"skip_rows={self.title_rows}")
        if self.header:
            lines.append(f"header=True  ; {self.header[index]!r:.40} is no example")
        if symbols.separator is not None:
            lines.append(f"separator={render(symbols.separator)}")
        if symbols.normalization != "NFC":
            lines.append(f'normalization="{symbols.normalization}"')
        return "\n".join(lines) + "\n"


def _title_rows(lines: Sequence[str], delimiter: str) -> int:
    """How many lines at the top have a single cell, blank ones between them included."""
    count = 0
    for number, line in enumerate(lines[:10], 1):
        filled = [cell for cell in line.split(delimiter) if cell.strip(' "')]
        if len(filled) > 1 or line.startswith("sep="):  # the reader needs Excel's own first line
            break
        count = number if filled else count
    return count


def _form(lines: Sequence[str], path: str) -> tuple[str, bool, list[list[str]]]:
    """The delimiter, whether cells may be quoted, and the first rows."""
    if 2 * sum("\t" in line for line in lines) > len(lines):
        rows = [line.split("\t") for line in lines]
        cells = [cell for row in rows for cell in row if cell]
        return "\t", all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells), rows
    forms = []
    for delimiter in ",;":
        rows = list(csv.reader((line[:100_000] for line in lines), delimiter=delimiter))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        forms += [(count, delimiter, rows) for _, count in widths.most_common(1)]
    count, delimiter, rows = max(forms, default=(0, "", []))
    if 2 * count <= len(lines):
        fix = "separate them by tabs, commas or semicolons"
        raise UserError("found no columns", fix, where=Location(path, 1))
    return delimiter, True, rows


def _has_header(columns: Sequence[Sequence[str]]) -> bool:
    """The first row names the columns, or is of another kind than the others in one of them."""
    if all(column[0].casefold() in _TITLES for column in columns):
        return True
    kinds = (Counter(column[1:]) for column in columns)
    pairs = zip(columns, kinds, strict=True)
    if any(column[0] not in own and min(own.values()) >= 3 for column, own in pairs):
        return True
    return any(map(_starts_with_a_stranger, columns))


def _starts_with_a_stranger(cells: Sequence[str]) -> bool:
    """The first cell has a symbol of its own, which hardly any other cell has."""
    symbols = small_symbols(cells)
    rows = [
        set(tokens) for tokens in map(Tokenizer(symbols.separator, symbols.normalization), cells)
    ]
    counts = Counter(symbol for row in rows for symbol in row)
    strange = [any(counts[symbol] == 1 for symbol in row) for row in rows]
    return strange[0] and sum(strange) <= 1 + len(rows) / 100 and len(rows) >= 20


@dataclass(frozen=True)
class Symbols:
    """How a column's cells are split, and why."""

    reason: str
    separator: str | None
    normalization: Normalization = "NFC"

    def lengths(self, cells: Sequence[str]) -> list[int]:
        return [len(tokens) for tokens in map(Tokenizer(self.separator, self.normalization), cells)]


def characters(cells: Sequence[str]) -> Symbols:
    """In the normal form with clearly fewer of them: decomposing shares what letters share."""
    composed, decomposed = (len(set(normalize(form, "".join(cells)))) for form in ("NFC", "NFD"))
    space = ", the space among them" if any(" " in cell for cell in cells) else ""
    if decomposed < 0.9 * composed:
        return Symbols(
            f"Characters{space}: {decomposed} in NFD, against {composed:,} in NFC.", "", "NFD"
        )
    return Symbols(f"Characters{space}: {composed:,} different ones.", "")


def small_symbols(cells: Sequence[str]) -> Symbols:
    """Symbols that the file separates by spaces, such as phones, or else characters."""
    tokens = [token for cell in cells for token in cell.split()]
    kinds = len(set(tokens))
    are_few = kinds <= min(1000, len(tokens) / 10) or fmean(map(len, tokens or [""])) <= 2.2
    if len(tokens) > 1.5 * len(cells) and are_few:
        return Symbols(f"Symbols between spaces: {kinds:,} different ones.", None)
    return characters(cells)
