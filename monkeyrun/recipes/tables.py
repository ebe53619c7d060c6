"""A look at a user's table: its form, its header and its columns."""

from __future__ import annotations

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from monkeyrun.config.values import render
from monkeyrun.errors import Location, UserError
from monkeyrun.files import MAX_LINE_LENGTH, read_lines
from monkeyrun.readers.plain_text_reader import column_separated_reader
from monkeyrun.recipes import headers
from monkeyrun.recipes.symbols import Symbols

log = logging.getLogger(__name__)

_MOST_COLUMNS = 20
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\n])')


@dataclass(frozen=True)
class Table:
    """The cells of a file by column, below its title rows and its `header`, if it has any."""

    form: _Form
    title_rows: int
    header: list[str] | None
    columns: list[list[str]]

    @classmethod
    def read(cls, path: str, *others: str) -> Table:
        """The `others` are to be read in the same way."""
        form = _Form.of(path, *others)
        width = min(form.usual_width(path)[0], _MOST_COLUMNS)
        columns = [list(form.cells(path, index)) for index in range(width)]
        while columns and not any(columns[-1]):
            columns.pop()
        if len(columns) < 2 or len(columns[0]) < 3:
            cause = "expected at least two columns, and three rows"
            raise UserError(cause, "put one example on each line", where=Location(path))
        has_header = _has_header(form, path, columns, others)
        header = [column.pop(0) for column in columns] if has_header else None
        return cls(form, form.title_rows(path), header, columns)

    def named(self, series: str) -> int | None:
        """The column that the header gives one of the series' usual names."""
        names = self._names()
        return next((names.index(name) for name in headers.ROLES[series] if name in names), None)

    def besides(self, *taken: int | None) -> list[int]:
        """The other columns, first those with a usual name, and without the rows' ids."""
        names = self._names()
        usable = [i for i, name in enumerate(names) if name != "id" and not self._numbers_rows(i)]
        if len(usable) < 2:
            usable = list(range(len(names)))
        if sum(names[index] in headers.TITLES for index in usable) > 1:
            usable.sort(key=lambda index: names[index] not in headers.TITLES)
        return [index for index in usable if index not in taken]

    def _numbers_rows(self, index: int) -> bool:
        cells = self.columns[index]
        return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)

    def _names(self) -> list[str]:
        return [name.casefold() for name in self.header or [""] * len(self.columns)]

    def reader_sections(self, series: Mapping[str, tuple[int, Symbols]]) -> list[str]:
        """For each series, given its column and symbols. The log says what each column is for."""
        roles = {index: f"the {name}" for name, (index, _) in series.items()}
        for index, cells in enumerate(self.columns):
            role = roles.get(index, "not read")
            log.info("column %d, such as %.40r, is %s", index + 1, cells[0], role)
        return [self._reader_section(name, *column) for name, column in series.items()]

    def _reader_section(self, series: str, index: int, symbols: Symbols) -> str:
        delimiter, quoted = self.form.delimiter, self.form.quoted
        kind = "csv_reader" if quoted else "tsv_reader"
        lines = [f"; {symbols.reason}", f"[{series}_column]"]
        lines += [f"class=readers.plain_text_reader.{kind}", f"column={index + 1}"]
        if delimiter != ("," if quoted else "\t"):
            lines.append(f'delimiter="{repr(delimiter)[1:-1]}"')
        if self.title_rows:
            lines.append(f"skip_rows={self.title_rows}")
        if self.header:
            lines.append(f"header=True  ; {self.header[index]!r:.40} is no example")
        if symbols.separator is not None:
            lines.append(f"separator={render(symbols.separator)}")
        if symbols.normalization != "NFC":
            lines.append(f'normalization="{symbols.normalization}"')
        return "\n".join(lines) + "\n"


def _has_header(form: _Form, path: str, columns: list[list[str]], others: Sequence[str]) -> bool:
    """All files must agree, or an example would be skipped, or a header scored as one."""
    top = form.top(path, len(columns))
    tops = {other: form.top(other, len(columns)) for other in others}
    for other, own in tops.items():
        has_titles = any(map(headers.has_known_titles, top[:1] + own[:1]))
        if form.title_rows(other) != form.title_rows(path) or (has_titles and own[:1] != top[:1]):
            cause = "its title and header rows are not those of the training file"
            raise UserError(cause, "give all files the same, or none", where=Location(other, 1))
    is_everywhere = all(own[:1] == top[:1] for own in tops.values())
    if is_everywhere and (
        headers.has_known_titles(top[0]) or any(own != top for own in tops.values())
    ):
        return True
    stands_out = headers.first_row_stands_out(columns)
    if stands_out and not is_everywhere:
        log.warning("%s: the first row is read as an example; if it is a header, delete it", path)
    return stands_out and is_everywhere


@dataclass(frozen=True)
class _Form:
    """How lines are cut into cells."""

    delimiter: str
    quoted: bool

    @classmethod
    def of(cls, path: str, *others: str) -> _Form:
        tabs = cls("\t", _has_quoted_cells([path, *others]))
        rows = tabs._first_rows(path)
        if 2 * sum(len(row) > 1 for row in rows) > len(rows):
            return tabs
        form = max(cls(";", True), cls(",", True), key=lambda form: form.usual_width(path)[1])
        if form.usual_width(path)[1] <= 0.5:
            fix = "separate them by tabs, commas or semicolons"
            raise UserError("found no columns", fix, where=Location(path, 1))
        return form

    def usual_width(self, path: str) -> tuple[int, float]:
        """The commonest number of cells above one, and the share of rows that have it."""
        rows = self._first_rows(path)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return next(((width, count / len(rows)) for width, count in widths.most_common()), (0, 0))

    def title_rows(self, path: str) -> int:
        """How many lines at the top have a single cell, blank ones between them included."""
        count = 0
        for last_line, row in islice(self._rows(path), 10):
            filled = sum(bool(cell.strip()) for cell in row)
            if filled > 1 or "".join(row).startswith("sep="):  # the reader needs Excel's own line
                break
            count = last_line if filled else count
        return count

    def cells(self, path: str, index: int) -> Iterator[str]:
        """The experiment's own reader, which reports each faulty row, keeps a cell as one token."""
        form = self.delimiter, '"' if self.quoted else None
        skipped = self.title_rows(path)
        reader = column_separated_reader(index + 1, *form, separator="\0", skip_rows=skipped)
        return map("".join, reader([path]))

    def top(self, path: str, width: int) -> list[list[str]]:
        """The first two rows below the title, in lower case."""
        skipped = self.title_rows(path)
        rows = (row for line, row in self._rows(path) if line > skipped and "".join(row).strip())
        rows = (row for row in rows if not row[0].startswith("sep="))
        return [[cell.strip().casefold() for cell in row[:width]] for row in islice(rows, 2)]

    def _first_rows(self, path: str) -> list[list[str]]:
        return list(islice((row for _, row in self._rows(path) if "".join(row).strip()), 50))

    def _rows(self, path: str) -> Iterator[tuple[int, list[str]]]:
        """Those of the first lines, each after the number of its last line. None is refused."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        rows = csv.reader(
            islice(read_lines(path), 1000),
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
        )
        return ((rows.line_num, row) for row in rows)


def _has_quoted_cells(paths: Sequence[str]) -> bool:
    """In text with tabs, quotes are text, unless a spreadsheet would have put each one there."""
    text = "\n".join(line for path in dict.fromkeys(paths) for line in read_lines(path))
    if '"' in _QUOTED_CELL.sub("", text):
        return False
    cells = _QUOTED_CELL.findall(text)
    return 2 * len(cells) > text.count("\n") or any(set(cell) & set('",;\n') for cell in cells)
