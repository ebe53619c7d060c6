"""`dataset.load`: from the entries of an INI section to a dataset."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from monkeyrun.dataset.batching import BatchingScheme
from monkeyrun.dataset.dataset import Dataset
from monkeyrun.dataset.series import ComputedSeries, FileSeries, MappedSeries, Series
from monkeyrun.errors import UserError, suggest
from monkeyrun.readers.plain_text_reader import UtfPlainTextReader
from monkeyrun.readers.reader import Reader
from monkeyrun.writers.auto import AutoWriter
from monkeyrun.writers.writer import Writer

Files = str | Sequence[str]
Preprocessor = Callable[[Any], Any]
Entry = Files | tuple[Files, Reader] | tuple[Preprocessor, str] | Preprocessor
Output = tuple[str, str] | tuple[str, str, Writer]


def load(
    name: str,
    series: Sequence[str],
    data: Sequence[Entry],
    batching: BatchingScheme | None = None,
    outputs: Sequence[Output] | None = None,
    buffer_size: int | None = None,
    shuffled: bool = False,
    share: tuple[float, float] | None = None,
) -> Dataset:
    """Parallel series of examples. No file is touched before they are needed.

    `data` has an entry for each of `series`: a path, a glob or a list of them, for text split at
    whitespace; `(paths, reader)`; `(preprocessor, "series")`, applied to each item of that series;
    or a dataset-level preprocessor. `outputs` holds `(series, path)` or `(series, path, writer)`.
    With `buffer_size`, only so many examples are in memory and each epoch reads the files again.
    `shuffled` gives each epoch of training a new order. `share=(0, 0.1)` takes an evenly spread
    tenth of the files' examples, and `(0.1, 1)` the others.
    """
    if len(series) != len(data):
        cause = f"there are {len(series)} series, but {len(data)} entries of data"
        raise UserError(cause, "give one entry for each series", key="data")
    _check_distinct(series, "series")
    _check_distinct([output[0] for output in outputs or ()], "outputs")
    if buffer_size is not None and buffer_size < 1:
        raise UserError(f"buffer_size is {buffer_size}", "use 1 or more", key="buffer_size")
    writers = {out[0]: (out[1], out[2] if len(out) == 3 else AutoWriter) for out in outputs or ()}
    if share is not None and not 0 <= share[0] < share[1] <= 1:
        raise UserError("share must be two rising numbers from 0 to 1", key="share")
    entries = (_interpret(entry, share) for entry in data)
    ordered = _in_dependency_order(dict(zip(series, entries, strict=True)))
    return Dataset(name, ordered, batching, writers, buffer_size, shuffled)


def _check_distinct(names: Sequence[str], key: str) -> None:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{key} names {repeated[0]} twice", "remove or rename one", key=key)


def _interpret(entry: Any, share: tuple[float, float] | None) -> Series:
    match entry:
        case str():
            return FileSeries([entry], UtfPlainTextReader, share)
        case [*paths] if paths and all(isinstance(path, str) for path in paths):
            return FileSeries(paths, UtfPlainTextReader, share)
        case [str() | [str(), *_] as paths, reader] if callable(reader):
            return FileSeries([paths] if isinstance(paths, str) else paths, reader, share)
        case [function, str() as source] if callable(function):
            return MappedSeries(function, source)
        case _ if callable(entry):
            return ComputedSeries(entry, getattr(entry, "input_series", ()))
    raise UserError(
        f"{entry!r} does not describe a series",
        'give paths, (paths, reader), (preprocessor, "series") or a dataset-level preprocessor',
        key="data",
    )


def _in_dependency_order(entries: Mapping[str, Series]) -> dict[str, Series]:
    """Files first, then what is mapped from them, then the rest: each as it was listed."""
    ordered: dict[str, Series] = {n: s for n, s in entries.items() if isinstance(s, FileSeries)}
    if not ordered:
        raise UserError("no series is read from files", "give a path", key="data")
    for name, series in entries.items():
        if isinstance(series, MappedSeries) and series.source in ordered:
            ordered[name] = series
    for name, series in entries.items():
        if name in ordered or not isinstance(series, MappedSeries | ComputedSeries):
            continue
        if missing := [source for source in series.inputs if source not in ordered]:
            cause = f"{name} is made from {missing[0]}, which is no file series or earlier series"
            raise UserError(cause, suggest(missing[0], ordered), key="data")
        ordered[name] = series if series.inputs else ComputedSeries(series.function, list(ordered))
    return ordered
