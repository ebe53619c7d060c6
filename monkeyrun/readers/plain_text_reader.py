"""Readers of text, with one example on each line or in each row of a table."""

from __future__ import annotations

from itertools import groupby

from monkeyrun.readers.reader import FileReader, LineReader, Normalization, Tokenizer, normalize
from monkeyrun.readers.table import TableReader
from monkeyrun.writers.plain_text_writer import t2t_join


def tokenized_text_reader(
    encoding: str = "utf-8", normalization: Normalization = "NFC", separator: str | None = None
) -> FileReader:
    """Splits each line at whitespace, or at `separator`; `separator=""` gives characters."""
    tokenize = Tokenizer(separator, normalization)
    return LineReader(tokenize, encoding, join=tokenize.join)


def string_reader(encoding: str = "utf-8", normalization: Normalization = "NFC") -> FileReader:
    """Gives each line as one string that ends in a newline, for a preprocessor to split."""
    return LineReader(lambda line: normalize(line, normalization) + "\n", encoding)


def t2t_tokenized_text_reader(
    encoding: str = "utf-8", normalization: Normalization = "NFC"
) -> FileReader:
    """Cuts each line between alphanumeric and other characters, as Tensor2Tensor does."""

    def tokenize(line: str) -> list[str]:
        text = " ".join(filter(None, normalize(line, normalization).strip().split(" ")))
        pieces = ("".join(piece) for _, piece in groupby(text, str.isalnum))
        return [piece for piece in pieces if piece != " "]

    return LineReader(tokenize, encoding, join=t2t_join)


def column_separated_reader(
    column: int | str,
    delimiter: str = "\t",
    quotechar: str | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    normalization: Normalization = "NFC",
    header: bool = False,
    skip_rows: int = 0,
) -> FileReader:
    r"""One column of a table, by its number from 1 or by its name in the header.

    The first `skip_rows` lines are passed over, then the header if `header` is set or the column
    is named. Blank rows are skipped. A cell is split at whitespace, or at `separator`;
    `separator=""` gives characters, a space being one. `delimiter="\t"` is a tab.
    """
    delimiter = "\t" if delimiter == r"\t" else delimiter  # INI strings have no escapes
    tokenize = Tokenizer(separator, normalization)
    return TableReader(column, delimiter, quotechar, encoding, header, skip_rows, tokenize)


def csv_reader(
    column: int | str,
    separator: str | None = None,
    normalization: Normalization = "NFC",
    header: bool = False,
    skip_rows: int = 0,
    delimiter: str = ",",
    quotechar: str | None = '"',
    encoding: str = "utf-8",
) -> FileReader:
    """`column_separated_reader` for comma-separated cells, which may be in double quotes."""
    return column_separated_reader(
        column, delimiter, quotechar, encoding, separator, normalization, header, skip_rows
    )


def tsv_reader(
    column: int | str,
    separator: str | None = None,
    normalization: Normalization = "NFC",
    header: bool = False,
    skip_rows: int = 0,
    delimiter: str = "\t",
    quotechar: str | None = None,
    encoding: str = "utf-8",
) -> FileReader:
    """`column_separated_reader` for tab-separated cells, in which quotes are ordinary text."""
    return column_separated_reader(
        column, delimiter, quotechar, encoding, separator, normalization, header, skip_rows
    )


UtfPlainTextReader = tokenized_text_reader()
T2TReader = t2t_tokenized_text_reader()
