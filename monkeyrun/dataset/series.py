"""Where the items of a series come from: files, the caller, or other series."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.readers.reader import FileReader, Reader

T = TypeVar("T")

# Its multiples fill the unit interval evenly from the start, and follow no period of the data.
_GOLDEN_RATIO = (5**0.5 - 1) / 2

SeriesOpeners = Mapping[str, Callable[[], Iterator[Any]]]
"""What a dataset-level preprocessor is given: for each series, a function that starts it anew."""


@dataclass(frozen=True)
class FileSeries:
    """Items read from the files that match some patterns: all, or those whose lot is in `share`."""

    patterns: Sequence[str]
    reader: Reader
    share: tuple[float, float] | None = None

    def __str__(self) -> str:
        return ", ".join(self.patterns)

    def __iter__(self) -> Iterator[Any]:
        return self._chosen(self.reader(self._files()))

    def _chosen(self, items: Iterable[T]) -> Iterator[T]:
        if self.share is None:
            return iter(items)
        low, high = self.share
        return (item for n, item in enumerate(items) if low <= n * _GOLDEN_RATIO % 1 < high)

    def _files(self) -> list[str]:
        return [path for pattern in self.patterns for path in _matches(pattern)]

    def problems(self) -> Iterator[UserError]:
        for pattern in self.patterns:
            try:
                paths = _matches(pattern)
            except UserError as error:
                yield error
                continue
            for path in paths:
                if fault := _fault(Path(path)):
                    yield UserError(f"{path} {fault}", "name a file of examples", key="data")

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in filter(Path.is_file, map(Path, self._files())):  # a pipe can be read only once
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def locate(self, position: int) -> Location:
        """Finds an example by reading again, which spares keeping a line number for each."""
        files = self._files()
        if isinstance(self.reader, FileReader) and all(Path(path).is_file() for path in files):
            lines = ((path, line) for path in files for line, _ in self.reader.records(path))
            for index, (path, line) in enumerate(self._chosen(lines)):
                if index == position:
                    return Location(path, line)
        return Location(f"{self}, example {position + 1}")


@dataclass(frozen=True)
class GivenSeries:
    """Items that the caller made, and where each is from, if that is known."""

    items: Sequence[Any]
    places: Sequence[Location]

    def __str__(self) -> str:
        return self.locate(0).source

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def locate(self, position: int) -> Location:
        return self.places[position] if self.places else Location("input", position + 1)


@dataclass(frozen=True)
class MappedSeries:
    """A function of each item of another series."""

    function: Callable[[Any], Any]
    source: str

    @property
    def inputs(self) -> Sequence[str]:
        return [self.source]


@dataclass(frozen=True)
class ComputedSeries:
    """What a dataset-level preprocessor yields, given the series `inputs`."""

    function: Callable[[SeriesOpeners], Iterable[Any]]
    inputs: Sequence[str]


DerivedSeries = MappedSeries | ComputedSeries
Series = FileSeries | GivenSeries | DerivedSeries


def _matches(pattern: str) -> list[str]:
    if os.path.lexists(pattern):  # a real name may hold brackets
        return [pattern]
    if paths := sorted(glob.glob(pattern)):  # noqa: PTH207, as Path.glob takes no absolute pattern
        return paths
    folder = Path(pattern).parent
    names = [path.name for path in folder.glob("*")]
    nearest = suggest(Path(pattern).name, names)
    fix = f"check the path, which starts from {Path.cwd()} unless it is absolute"
    raise UserError(
        f"no file matches {pattern}", nearest if nearest.endswith("?") else fix, key="data"
    )


def _fault(path: Path) -> str | None:
    if path.is_dir():
        return "is a folder"
    if not os.access(path, os.R_OK):
        return "cannot be read"
    return "is empty" if path.is_file() and not path.stat().st_size else None
