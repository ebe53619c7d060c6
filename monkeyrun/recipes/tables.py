"""A look at a user's table: its form, and the symbols that its columns are made of."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
    """The cells of a file by column, below its header if it has one."""

    delimiter: str
    quoted: bool
    header: bool
    columns: list[list[str]]

    @classmethod
    def read(cls, path: str) -> Table:
        first_lines = list(islice(filter(str.strip, read_lines(path)), 50))
        delimiter, quoted, rows = _form(first_lines, path)
        quote = '"' if quoted else None
        columns = [
            # The experiment's own reader, which reports each faulty row, keeps a cell as one token.
            [
                "".join(cell)
                for cell in column_separated_reader(n, delimiter, quote, separator="\0")([path])
            ]
            for n in range(1, min(Counter(map(len, rows)).most_common(1)[0][0], 20) + 1)
        ]
        columns = columns[
            : max((n for n, column in enumerate(columns, 1) if any(column)), default=0)
        ]
        if len(columns) < 2 or len(columns[0]) < 3:
            cause = "expected at least two columns, and three rows"
            raise UserError(cause, "put one example on each line", where=Location(path))
        header = _has_header(columns)
        return cls(delimiter, quoted, header, [column[header:] for column in columns])

    def reader_section(self, series: str, index: int, symbols: Symbols) -> str:
        kind = "csv_reader" if self.quoted else "tsv_reader"
        lines = [f"; {symbols.reason}", f"[{series}_column]"]
        lines += [f"class=readers.plain_text_reader.{kind}", f"column={index + 1}"]
        if self.delimiter != ("," if self.quoted else "\t"):
            lines.append(f'delimiter="{repr(self.delimiter)[1:-1]}"')
        lines += ["header=True"] * self.header
        if symbols.separator is not None:
            lines.append(f"separator={render(symbols.separator)}")
        if symbols.normalization != "NFC":
            lines.append(f'normalization="{symbols.normalization}"')
        return "\n".join(lines) + "\n"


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
    """The first row names the columns, or has a class that no other row has."""
    if all(column[0].casefold() in _TITLES for column in columns):
        return True
    counts = (Counter(column[1:]) for column in columns)
    return any(
        column[0] not in own and min(own.values()) >= 3
        for column, own in zip(columns, counts, strict=True)
    )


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
