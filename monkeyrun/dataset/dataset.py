"""A dataset: parallel series that are read on first use, or streamed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import Any

import numpy as np

from monkeyrun.dataset.batch import Batch
from monkeyrun.dataset.batching import BatchingScheme, group, group_for_training
from monkeyrun.dataset.columns import Column, Integers, collect
from monkeyrun.dataset.series import (
    ComputedSeries,
    DerivedSeries,
    FileSeries,
    GivenSeries,
    MappedSeries,
    Series,
)
from monkeyrun.dataset.table import Origin, Table
from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.readers.reader import FileReader
from monkeyrun.writers.writer import Writer

Example = tuple[int, dict[str, Any]]
"""A position in the dataset, and the item of each series."""

_ENDED = object()


class Dataset:
    """Named series of equal length, each after those that it derives from. `load` makes one."""

    def __init__(
        self,
        name: str,
        series: Mapping[str, Series],
        batching: BatchingScheme | None = None,
        outputs: Mapping[str, tuple[str, Writer]] | None = None,
        buffer_size: int | None = None,
        shuffled: bool = False,
    ) -> None:
        self.name = name
        self.series = list(series)
        self.batching = batching
        self.outputs = dict(outputs or {})
        self.shuffled = shuffled
        self.streaming = buffer_size is not None
        self._buffer_size = buffer_size or 0
        self._series = series
        self._files = {name: s for name, s in series.items() if isinstance(s, FileSeries)}
        self._columns: dict[str, Column] = {}
        self._origin = Origin(name, self._locate, self.join)

    def problems(self) -> list[UserError]:
        """The files that are missing, unreadable or empty. None is read."""
        errors = (error for series in self._files.values() for error in series.problems())
        return list({str(error): error for error in errors}.values())

    def fingerprint(self) -> dict[str, str]:
        """For each series that is read from files, a hash of their bytes."""
        return {name: series.fingerprint() for name, series in self._files.items()}

    def items(self, series: str) -> Iterator[Any]:
        """All items of a series, in order."""
        return self._produce(series) if self.streaming else iter(self._column(series))

    def first(self, count: int) -> Batch:
        """The first examples, at most `count`."""
        table = next(self._tables(self.series, count))
        return Batch(table, np.arange(min(count, len(table))))

    def token_counts(self, series: str) -> Mapping[str, int]:
        """How often each token of a series occurs, in the order of first occurrence."""
        counts: Counter[str] = Counter()
        for table in self._tables([series], self._buffer_size):
            column = table.text(series)
            counts.update(dict(zip(column.types, column.type_counts().tolist(), strict=True)))
        return counts

    def training_batches(
        self, default: BatchingScheme | None, seed: int, epoch: int, skip: int = 0
    ) -> Iterator[Batch]:
        """An epoch's batches after the first `skip`. The same arguments give the same batches."""
        scheme = self._scheme(default)
        generator = np.random.default_rng([seed % 2**64, epoch])
        batches = self._streamed_epoch if self.streaming else self._stored_epoch
        epoch_batches = batches(scheme, generator)
        if (first := next(epoch_batches, None)) is None:
            cause = f"the dataset {self.name} does not fill one batch"
            raise UserError(cause, "use smaller batches, or drop_remainder=False")
        return islice(chain([first], epoch_batches), skip, None)

    def batch_count(
        self, default: BatchingScheme | None, seed: int = 0, epoch: int = 0
    ) -> int | None:
        """The batches in an epoch, unless streaming. Only with `batch_tokens` do epochs differ."""
        if self.streaming:
            return None
        return sum(1 for _ in self.training_batches(default, seed, epoch))

    def inference_batches(
        self, default: BatchingScheme | None, inputs: Collection[str]
    ) -> Iterator[Batch]:
        """Every example once, those with the longest `inputs` first. See `Batch.positions`."""
        scheme = self._scheme(default)
        for table in self._tables(self.series, max(self._buffer_size, scheme.batch_size or 1)):
            order = np.argsort(-table.longest(inputs), kind="stable")
            full, incomplete = group(scheme, self._lengths(table, scheme), order)
            yield from (Batch(table, rows) for rows in full + incomplete)

    def sources(self, series: Iterable[str]) -> list[str]:
        """The series read from files that the given ones are or derive from, in their order."""
        needed = set()
        for name in series:
            own = self._get(name)
            needed.update(self.sources(own.inputs) if isinstance(own, DerivedSeries) else [name])
        return [name for name in self.series if name in needed]

    def parse(self, series: str, line: str) -> Any:
        """The item that the series' reader would make of a line, or of a table's cell."""
        own = self._get(series)
        if isinstance(own, FileSeries) and isinstance(own.reader, FileReader):
            return own.reader.parse(line)
        raise UserError(
            f"the reader of {series} cannot make an example of a line of text",
            "put the examples in files, and run them with monkeyrun eval",
        )

    def reads_named_files(self, series: str) -> bool:
        """Whether `parse` opens the file that its line names."""
        own = self._get(series)
        return isinstance(own, FileSeries) and getattr(own.reader, "reads_named_files", False)

    def join(self, series: str, tokens: Sequence[str]) -> str:
        """The line that `parse` would split into these tokens."""
        own = self._series.get(series)
        if isinstance(own, FileSeries) and isinstance(own.reader, FileReader):
            return own.reader.join(tokens)
        return " ".join(tokens)

    def with_items(
        self, items: Mapping[str, Sequence[Any]], places: Sequence[Location] = ()
    ) -> Dataset:
        """A dataset of these items, which are from `places`, and all that derives from them."""
        for name in items:
            self._get(name)
        series: dict[str, Series] = {}
        for name, own in self._series.items():
            if name in items:
                series[name] = GivenSeries(items[name], places)
            elif isinstance(own, DerivedSeries) and series.keys() >= set(own.inputs):
                series[name] = own
        dataset = Dataset("input", series, self.batching)
        dataset._origin = replace(dataset._origin, join=self.join, told=self._told_of_input)
        return dataset

    def derive_as(self, other: Dataset) -> list[str]:
        """Adds the series that `other` derives from those that this one has, and names them."""
        added = []
        for name, own in other._series.items():
            if name in self.series or not isinstance(own, DerivedSeries):
                continue
            if set(own.inputs) <= set(self.series):
                self._series = {**self._series, name: own}
                self.series.append(name)
                added.append(name)
        return added

    @cached_property
    def _told_of_input(self) -> set[Any]:
        """Shared by all that `with_items` makes, so that a server warns once, not per request."""
        return set()

    def _get(self, series: str) -> Series:
        if series not in self._series:
            cause = f"the dataset {self.name} has no series {series}"
            raise UserError(cause, suggest(series, self.series))
        return self._series[series]

    def _root(self, series: str) -> FileSeries | GivenSeries:
        own = self._get(series)
        return self._root(own.inputs[0]) if isinstance(own, DerivedSeries) else own

    def _locate(self, series: str, position: int) -> Location:
        return self._root(series).locate(position)

    def _scheme(self, default: BatchingScheme | None) -> BatchingScheme:
        if scheme := self.batching or default:
            return scheme
        cause = f"the dataset {self.name} has no batch size"
        raise UserError(cause, "set batch_size in [main], or the dataset's batching")

    def _lengths(self, table: Table, scheme: BatchingScheme) -> Integers:
        return table.longest(set(self.series) - set(scheme.ignore_series or ()))

    def _produce(self, series: str) -> Iterator[Any]:
        own = self._get(series)
        if isinstance(own, MappedSeries):
            return map(partial(self._apply, own), count(), self.items(own.source))
        if isinstance(own, ComputedSeries):
            return iter(own.function({name: partial(self.items, name) for name in own.inputs}))
        return iter(own)

    def _apply(self, series: MappedSeries, position: int, item: Any) -> Any:
        try:
            return series.function(item)
        except UserError as error:
            error.where = error.where or self._locate(series.source, position)
            raise

    def _check_sizes(self, sizes: Mapping[str, int]) -> None:
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{name} has {n} ({self._root(name)})" for name, n in sizes.items())
            raise UserError(
                f"the series of {self.name} have unequal numbers of examples: {listed}",
                "give every series one line for each example; in plain text, blank lines count",
            )

    def _tables(self, series: Sequence[str], buffer_size: int) -> Iterator[Table]:
        """All examples in order: in one table, or when streaming in one for each buffer."""
        if not self.streaming:
            yield self._whole if series == self.series else self._stored(series)
            return
        examples = self._stream(series)
        while buffer := list(islice(examples, buffer_size)):
            yield self._buffered(series, buffer)

    # Examples in memory

    def _column(self, series: str) -> Column:
        if series not in self._columns:
            self._columns[series] = collect(self._produce(series))
        return self._columns[series]

    def _stored(self, series: Sequence[str]) -> Table:
        columns: dict[str, Column] = {}
        sizes: dict[str, int] = {}
        for name in series:
            if isinstance(self._get(name), DerivedSeries):
                self._check_sizes(sizes)  # before a preprocessor trips over them
            columns[name] = self._column(name)
            sizes[name] = len(columns[name].lengths)
        self._check_sizes(sizes)
        return Table(columns, np.arange(max(sizes.values(), default=0)), self._origin)

    @cached_property
    def _whole(self) -> Table:
        return self._stored(self.series)

    def _stored_epoch(
        self, scheme: BatchingScheme, generator: np.random.Generator
    ) -> Iterator[Batch]:
        table = self._whole
        shuffle = self.shuffled or scheme.sort_by_length
        order = generator.permutation(len(table)) if shuffle else table.positions
        full, rest = group_for_training(scheme, self._lengths(table, scheme), order, generator)
        return (Batch(table, rows) for rows in (full if scheme.drop_remainder else full + rest))

    # Streamed examples

    def _stream(self, series: Sequence[str]) -> Iterator[Example]:
        # What is mapped from a series that is being read anyway does not read the file again.
        mapped = {
            name: own
            for name in series
            if isinstance(own := self._get(name), MappedSeries) and own.source in series
        }
        streams = {name: self._produce(name) for name in series if name not in mapped}
        for position in count():
            example = {name: next(stream, _ENDED) for name, stream in streams.items()}
            if ended := [name for name, item in example.items() if item is _ENDED]:
                left = {n: (n not in ended) + sum(1 for _ in s) for n, s in streams.items()}
                self._check_sizes({name: position + left[name] for name in streams})
                return
            for name, own in mapped.items():
                example[name] = self._apply(own, position, example[own.source])
            yield position, example

    def _buffered(self, series: Sequence[str], examples: Sequence[Example]) -> Table:
        columns = {name: collect(example[name] for _, example in examples) for name in series}
        positions = np.array([position for position, _ in examples], np.int64)
        return Table(columns, positions, self._origin)

    def _streamed_epoch(
        self, scheme: BatchingScheme, generator: np.random.Generator
    ) -> Iterator[Batch]:
        examples, size = self._stream(self.series), self._buffer_size
        shuffle = self.shuffled or scheme.sort_by_length
        # A random half of the buffer waits for the next round, so that examples mix across rounds.
        waiting = size // 2 if shuffle else 0
        buffer: list[Example] = []
        ended = False
        while not ended:
            wanted = max(size - len(buffer), (size + 1) // 2)
            fresh = list(islice(examples, wanted))
            buffer, ended = buffer + fresh, len(fresh) < wanted
            if shuffle:
                buffer = [buffer[index] for index in generator.permutation(len(buffer))]
            ready = len(buffer) if ended else len(buffer) - waiting
            table = self._buffered(self.series, buffer[:ready])
            lengths = self._lengths(table, scheme)
            full, rest = group_for_training(scheme, lengths, np.arange(ready), generator)
            if ended and not scheme.drop_remainder:
                full += rest
            yield from (Batch(table, rows) for rows in full)
            buffer = [buffer[row] for rows in rest for row in rows] + buffer[ready:]
