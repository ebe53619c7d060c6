"""Readers of NumPy files. None of them unpickles."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.format import open_memmap
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.readers.reader import FileReader, listed_files_reader


def single_tensor(files: Sequence[str]) -> Iterator[NDArray[Any]]:
    """One item for each row of the `.npy` files."""
    shapes = set()
    for path in files:
        with _reading(path, ".npy"):
            array = open_memmap(path, mode="r")  # mapped, so that streaming keeps memory flat
        if not array.ndim or not len(array):
            raise UserError(f"the array of shape {array.shape} has no rows", where=Location(path))
        shapes.add(array.shape[1:])
        if len(shapes) > 1:
            cause = f"the rows have the shape {array.shape[1:]}, unlike those of {files[0]}"
            raise UserError(cause, where=Location(path))
        yield from map(np.array, array)


def from_file_list(
    prefix: str,
    shape: Sequence[int] | None = None,
    suffix: str = "",
    default_tensor_name: str = "arr_0",
) -> FileReader:
    """Each line names an `.npz` file under `prefix`, less `suffix`, with an array of `shape`."""

    def load(path: Path) -> NDArray[Any]:
        with _reading(path, ".npz"), path.open("rb") as file, NpzFile(file) as archive:
            names = archive.files
            array = archive[default_tensor_name] if default_tensor_name in names else None
        if array is None:
            cause = f"{path} has no array named {default_tensor_name}"
            raise UserError(
                cause, f"for default_tensor_name, {suggest(default_tensor_name, names)}"
            )
        if shape is not None and array.shape != tuple(shape):
            cause = f"{path} has the shape {list(array.shape)} instead of {list(shape)}"
            raise UserError(cause, "check the reader's shape")
        return np.asarray(array)

    return listed_files_reader(load, prefix, suffix)


@contextmanager
def _reading(path: str | Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, BadZipFile, TokenError, zlib.error) as error:
        raise UserError(
            f"{path} cannot be read as an {kind} file: {error}",
            "save arrays of numbers with numpy.save for .npy, or numpy.savez for .npz",
        ) from None
