"""Writers of one line for each item, in NFC whatever form the model reads."""

from __future__ import annotations

import codecs
import gzip
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monkeyrun.errors import Location, UserError
from monkeyrun.files import write_atomically
from monkeyrun.writers.writer import Writer


def tokenized_text_writer(encoding: str = "utf-8", separator: str = " ") -> Writer:
    """Joins each item's tokens by `separator`. A row of numbers becomes a JSON list."""
    return _line_writer(separator.join, encoding)


def text_writer(encoding: str = "utf-8") -> Writer:
    """Writes each item as Python prints it. A row of numbers becomes a JSON list."""
    return _line_writer(str, encoding)


def t2t_tokenized_text_writer(encoding: str = "utf-8") -> Writer:
    """Undoes `t2t_tokenized_text_reader`: a space goes only between two alphanumeric tokens."""
    return _line_writer(t2t_join, encoding)


def t2t_join(tokens: Sequence[str]) -> str:
    return "".join(
        " " + token if previous[:1].isalnum() and token[:1].isalnum() else token
        for previous, token in zip(["", *tokens], tokens, strict=False)
    )


def _line_writer(join: Callable[[Sequence[str]], str], encoding: str) -> Writer:
    try:
        "".encode(encoding)
    except LookupError:
        fix = 'name one such as "latin-1"'
        raise UserError(f"there is no encoding {encoding!r}", fix, key="encoding") from None

    def write(path: str, items: Sequence[Any]) -> None:
        # The whole series decides, since an empty row may be one of tokens or one of numbers.
        if all(map(_is_text, items)):
            lines = (
                item.removesuffix("\n") if isinstance(item, str) else join(item) for item in items
            )
        else:
            lines = (json.dumps(item, ensure_ascii=False, default=_plain) for item in items)
        _write_lines(path, lines, encoding)

    return write


def _is_text(item: Any) -> bool:
    if not isinstance(item, Sequence):
        return False
    return all(isinstance(token, str) for token in item)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


def _write_lines(path: str, lines: Iterable[str], encoding: str) -> None:
    encoder = codecs.getincrementalencoder(encoding)()
    encoded = bytearray()
    for number, line in enumerate(lines, 1):
        line = line.replace("\r", " ").replace("\n", " ")  # one item must stay one line
        try:
            encoded += encoder.encode(unicodedata.normalize("NFC", line) + "\n")
        except UnicodeEncodeError as error:
            raise UserError(
                f"{error.object[error.start]!r} cannot be written in {encoding}",
                'give the writer encoding="utf-8"',
                where=Location(str(path), number),
            ) from None
    with write_atomically(path) as file:
        file.write(gzip.compress(encoded, mtime=0) if str(path).endswith(".gz") else encoded)


UtfPlainTextWriter = tokenized_text_writer()
T2TWriter = t2t_tokenized_text_writer()
