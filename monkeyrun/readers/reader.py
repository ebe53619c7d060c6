"""What the readers have in common."""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines

Reader = Callable[[list[str]], Iterable[Any]]
"""Any function from a list of files to their items is a reader."""

Normalization = Literal["NFC", "NFD", "NFKC", "NFKD"] | None

_SPACES = re.compile("[ \t\n]+")


class FileReader(ABC):
    """A reader that also knows each item's line, and can make an item of a line typed by hand."""

    reads_named_files = False
    """Whether `parse` takes its text for the name of a file, and opens that."""

    @abstractmethod
    def records(self, path: str) -> Iterator[tuple[int, Any]]:
        """The items of one file, each after the number of the line where it starts."""

    @abstractmethod
    def parse(self, text: str) -> Any:
        """The item that a line, or a cell of a table, stands for."""

    def join(self, tokens: Sequence[str]) -> str:
        """The text that `parse` makes these tokens of."""
        return " ".join(tokens)

    def __call__(self, files: Sequence[str]) -> Iterator[Any]:
        for path in files:
            empty = True
            for _, item in self.records(path):
                empty = False
                yield item
            if empty:
                raise UserError("the file is empty of examples", where=Location(path))


class LineReader(FileReader):
    """Makes one item of each line."""

    def __init__(
        self,
        parse: Callable[[str], Any],
        encoding: str = "utf-8",
        skip_blank: bool = False,
        join: Callable[[Sequence[str]], str] = " ".join,
    ) -> None:
        self._join = join
        self._parse = parse
        self._encoding = encoding
        self._skip_blank = skip_blank

    def records(self, path: str) -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(read_lines(path, self._encoding), 1):
            if self._skip_blank and not line.strip():
                continue
            try:
                yield number, self._parse(line)
            except UserError as error:
                error.where = error.where or Location(path, number)
                raise

    def parse(self, text: str) -> Any:
        return self._parse(text)

    def join(self, tokens: Sequence[str]) -> str:
        return self._join(tokens)


def listed_files_reader(load: Callable[[Path], Any], prefix: str, suffix: str = "") -> LineReader:
    """A reader of lists in which each line names the file that holds one item."""

    def parse(line: str) -> Any:
        if not line.strip():
            raise UserError("a blank line names no file", "remove it, in the other series too")
        path = Path(prefix, line.strip() + suffix)
        if not path.is_file():
            raise UserError(f"there is no file {path}", "check the line and the reader's prefix")
        return load(path)

    reader = LineReader(parse)
    reader.reads_named_files = True
    return reader


def normalize(text: str, normalization: Normalization) -> str:
    """The text in a Unicode normal form, or as it is."""
    return unicodedata.normalize(normalization, text) if normalization else text


@dataclass(frozen=True)
class Tokenizer:
    """Splits at whitespace, at a separator or, if that is empty, into characters."""

    separator: str | None
    normalization: Normalization

    def __call__(self, text: str) -> list[str]:
        text = normalize(text, self.normalization)
        if self.separator is None:
            return text.split()
        if not self.separator:
            return list(_SPACES.sub(" ", text.strip()))
        tokens = (_SPACES.sub(" ", token.strip()) for token in text.split(self.separator))
        return [token for token in tokens if token]

    def join(self, tokens: Sequence[str]) -> str:
        return (" " if self.separator is None else self.separator).join(tokens)
