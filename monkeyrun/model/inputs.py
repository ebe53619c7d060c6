"""A batch's series as arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError
from monkeyrun.graph.run import Examples
from monkeyrun.vocabulary import END, START, Vocabulary


class Tokens(NamedTuple):
    """Zero-padded `indices` (batch, time), with at least one step, and their `lengths` (batch,).

    `counts` are the numbers of tokens in the data, before any limit or added symbol.
    """

    indices: NDArray[np.int64]
    lengths: NDArray[np.int64]
    counts: NDArray[np.int64]


def read_tokens(
    batch: Examples,
    series: str,
    vocabulary: Vocabulary,
    limit: int | None,
    *,
    start: bool = False,
    end: bool = False,
) -> Tokens:
    """A sentence at or over the limit loses its `</s>`. The `<s>` is outside the limit."""
    words, counts = batch.indices(series, vocabulary, limit)
    lengths = start + (counts + end if limit is None else np.minimum(counts + end, limit))
    indices = np.zeros((len(words), lengths.max(initial=1)), np.int64)
    indices[:, start : start + words.shape[1]] = words[:, : indices.shape[1] - start]
    if start:
        indices[:, 0] = START
    if end:
        rows = np.flatnonzero(lengths > start + counts)
        indices[rows, lengths[rows] - 1] = END
    return Tokens(indices, lengths, counts)


def read_arrays(
    batch: Examples, series: str, shape: tuple[int | None, ...], keys: str
) -> list[NDArray[np.float32]]:
    """The items as finite arrays of `shape`, which the INI sets by `keys`. None is any size."""
    arrays = []
    for row, item in enumerate(batch[series]):
        try:
            arrays.append(_as_array(item, shape))
        except (ValueError, TypeError) as error:
            fix = f"check the series' reader, and {keys}"
            raise UserError(f"{series}: {error}", fix, where=batch.where(series, row)) from None
    return arrays


def _as_array(item: object, shape: tuple[int | None, ...]) -> NDArray[np.float32]:
    array = np.asarray(item, np.float32)
    if shape[-1] in (1, None) and array.ndim == len(shape) - 1:
        array = array[..., None]
    if shape[0] is None and array.size == 0:
        array = array.reshape([size or 0 for size in shape])
    fits = (wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True))
    if array.ndim != len(shape) or not all(fits):
        raise ValueError(f"expected the shape {shape}, found {array.shape}".replace("None", "any"))
    if not np.isfinite(array).all():
        raise ValueError("the item holds NaN or infinity")
    return array
