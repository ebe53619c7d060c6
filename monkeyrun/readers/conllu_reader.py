"""Readers of files with one token on each line, and a blank line after each sentence."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.files import read_lines
from monkeyrun.readers.reader import FileReader, Normalization, normalize

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_METADATA = re.compile(r"# *([\w.]+ +=|newdoc|newpar)")


def conllu_reader(
    column: str | int, encoding: str = "utf-8", normalization: Normalization = "NFC"
) -> FileReader:
    """One column of CoNLL-U, such as `"form"` or `"upos"`: no comments, ranges or empty nodes."""
    names = {str(number): name for number, name in enumerate(_COLUMNS, 1)}
    name = names.get(str(column), str(column).lower())
    if name not in _COLUMNS:
        raise UserError(f"CoNLL-U has no column {column}", suggest(name, _COLUMNS), key="column")
    index = _COLUMNS.index(name)

    def token(line: str, position: int) -> str | None:
        if line.startswith("#"):
            return None
        cells = [cell.strip(" ") for cell in line.split("\t")]
        if len(cells) != len(_COLUMNS):
            raise UserError(
                f"CoNLL-U has 10 columns parted by tabs, but the line has {len(cells)}",
                "mend the line, or read other such formats with token_per_line_reader",
            )
        if _RANGE_OR_EMPTY_NODE.fullmatch(cells[0]):
            return None
        if cells[0] != str(position + 1):
            raise UserError(
                f"expected the word number {position + 1}, found {cells[0]!r}",
                "number the words of each sentence from 1, and end it with a blank line",
            )
        return cells[index]

    return _SentenceReader(token, encoding, normalization)


def token_per_line_reader(
    column: int, encoding: str = "utf-8", normalization: Normalization = "NFC", header: bool = False
) -> FileReader:
    """One column, counted from 1, of lines such as a token and its tag, as in CoNLL-2003.

    Columns are parted by tabs or, in a line without any, by spaces. Skipped are `-DOCSTART-`,
    comments such as `# id = 1` above a sentence, and with `header` the first other line.
    """
    if column < 1:
        raise UserError("columns are counted from 1", "use 1 for the first", key="column")

    def token(line: str, position: int) -> str | None:
        cells = line.split("\t") if "\t" in line else [cell for cell in line.split(" ") if cell]
        if cells[0] == "-DOCSTART-" or (not position and _METADATA.match(line)):
            return None
        if column > len(cells):
            cause = f"column {column} is missing: the line has {len(cells)}"
            raise UserError(cause, "complete the line, parting its columns by tabs")
        return cells[column - 1].strip(" ")

    return _SentenceReader(token, encoding, normalization, header)


@dataclass(frozen=True)
class _SentenceReader(FileReader):
    """`token` gets a line and the number of tokens before it, and gives None to skip the line."""

    token: Callable[[str, int], str | None]
    encoding: str
    normalization: Normalization
    header: bool = False

    def records(self, path: str) -> Iterator[tuple[int, list[str]]]:
        sentence: list[str] = []
        start, awaits_header = 0, self.header
        for number, line in enumerate(read_lines(path, self.encoding), 1):
            if line := line.rstrip(" \t").lstrip(" "):
                start = start if sentence else number
                sentence += [] if awaits_header else self._tokens(line, len(sentence), path, number)
                awaits_header = awaits_header and bool(_METADATA.match(line))
            elif sentence:
                yield start, sentence
                sentence = []
        if sentence:
            yield start, sentence

    def _tokens(self, line: str, position: int, path: str, number: int) -> list[str]:
        try:
            token = self.token(normalize(line, self.normalization), position)
            if token == "":
                raise UserError("the column is empty", "write _ where there is no value")
        except UserError as error:
            error.where = Location(path, number)
            raise
        return [] if token is None else [token]

    def parse(self, text: str) -> list[str]:
        return normalize(text, self.normalization).split()
