"""Readers of vectors written as numerals."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError
from monkeyrun.readers.reader import FileReader, LineReader


def get_string_vector_reader(
    dtype: type = np.float32, columns: int | None = None, encoding: str = "utf-8"
) -> FileReader:
    """A vector of the numbers on each line, of which there must be `columns` if that is set.

    Blank lines are skipped.
    """

    def parse(line: str) -> NDArray[Any]:
        vector = parse_numbers(line.split(), dtype)
        if columns is not None and len(vector) != columns:
            cause = f"the line has {len(vector)} numbers instead of {columns}"
            raise UserError(cause, "mend the line, or the reader's columns")
        return vector

    return LineReader(parse, encoding, skip_blank=True)


def parse_numbers(numerals: list[str], dtype: type) -> NDArray[Any]:
    """The numerals as a vector of finite numbers."""
    fix = "part the numbers by spaces, and write them as 12, -0.5 or 1e-3"
    try:
        with np.errstate(over="ignore"):
            vector: NDArray[Any] = np.array(numerals, dtype)
    except (ValueError, OverflowError) as error:
        raise UserError(f"expected numbers of type {dtype.__name__}: {error}", fix) from None
    if not (finite := np.isfinite(vector)).all():
        raise UserError(f"{numerals[finite.argmin()]} is not a finite {dtype.__name__}", fix)
    return vector


FloatVectorReader = get_string_vector_reader(np.float32)
IntVectorReader = get_string_vector_reader(np.int32)
