"""The writer that is used when none is named."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monkeyrun.writers.numpy_writer import numpy_array_writer, numpy_dict_writer
from monkeyrun.writers.plain_text_writer import tokenized_text_writer
from monkeyrun.writers.writer import Writer


def auto_writer(encoding: str = "utf-8") -> Writer:
    """Writes arrays as `.npy`, dictionaries of arrays as `.npz`, and all else as lines of text."""
    write_text = tokenized_text_writer(encoding)

    def write(path: str, items: Sequence[Any]) -> None:
        first = items[0] if len(items) else None
        if isinstance(first, np.ndarray):
            numpy_array_writer(path, items)
        elif isinstance(first, Mapping) and all(map(_is_numpy, first.values())):
            numpy_dict_writer(path, items)
        else:
            write_text(path, items)

    return write


def _is_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


AutoWriter = auto_writer()
