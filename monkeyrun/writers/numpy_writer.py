"""Writers of NumPy files, with the examples along the first axis."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monkeyrun.errors import Location, UserError
from monkeyrun.files import write_atomically


def numpy_array_writer(path: str, items: Sequence[ArrayLike]) -> None:
    """One `.npy` file. Ragged items are padded with zeros, and `*.lengths.npy` is written too."""
    file = _with_suffix(path, ".npy")
    stacked, lengths = _stack(items, file)
    _save(file, stacked)
    if file.is_file():
        lengths_file = file.with_suffix(".lengths.npy")
        if lengths is None:
            lengths_file.unlink(missing_ok=True)  # it would describe an earlier output
        else:
            _save(lengths_file, lengths)


def numpy_dict_writer(path: str, items: Sequence[Mapping[str, ArrayLike]]) -> None:
    """One `.npz` file. Ragged values are padded with zeros, and `<key>_lengths` is added."""
    file = _with_suffix(path, ".npz")
    if not all(isinstance(item, Mapping) and item.keys() == items[0].keys() for item in items):
        cause = "the items are not dictionaries with the same keys"
        raise UserError(cause, "use another writer", where=Location(str(file)))
    arrays: dict[str, Any] = {}
    for key in items[0] if items else ():
        arrays[key], lengths = _stack([item[key] for item in items], file)
        if lengths is not None:
            arrays[f"{key}_lengths"] = lengths
    with write_atomically(file) as stream:
        np.savez(stream, **arrays)


def _stack(items: Sequence[ArrayLike], file: Path) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The padded items and, if they differ, their lengths: whole shapes if other axes vary too."""
    arrays = [np.asarray(item) for item in items]
    if len({array.ndim for array in arrays}) > 1 or any(array.dtype.hasobject for array in arrays):
        cause = "the items are not arrays with the same number of axes"
        raise UserError(cause, "use a text writer", where=Location(str(file)))
    if len({array.shape for array in arrays}) <= 1:
        return np.array(arrays), None
    shapes = np.array([array.shape for array in arrays])
    dtype = np.result_type(*{array.dtype for array in arrays if array.size} or [np.float32])
    stacked = np.zeros((len(arrays), *shapes.max(0)), dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stacked, shapes[:, 0] if (shapes[:, 1:] == shapes[0, 1:]).all() else shapes


def _with_suffix(path: str, suffix: str) -> Path:
    file = Path(path)
    is_stream = file.is_fifo() or file.is_char_device()
    return file if is_stream or file.suffix == suffix else Path(f"{file}{suffix}")


def _save(file: Path, array: NDArray[Any]) -> None:
    buffer = io.BytesIO()  # given a real file, NumPy seeks in it, which a pipe refuses
    np.save(buffer, array, allow_pickle=False)
    with write_atomically(file) as stream:
        stream.write(buffer.getbuffer())
