"""Reading text as people save it, and writing files so that no half of one is ever seen."""

from __future__ import annotations

import codecs
import errno
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

from monkeyrun import trust
from monkeyrun.errors import Location, UserError

Asset = Annotated[str, "asset"]
"""The path of a file that a trained model cannot do without, such as a list of subwords.

An argument with this annotation is checked before anything is built, and the file is copied into
the output directory, where later commands find it.
"""

Source = Annotated[str, "source"]
"""Where a part comes from: the name of a model, or another run's directory.

The run stores the part's `files_to_keep`. Later commands give the argument a `StoredCopy` instead,
and load the part's weights from a checkpoint.
"""


class StoredCopy(str):
    """The path of a folder with the files that a part asked to keep."""


MAX_LINE_LENGTH = 2**24

# Bytes that the encoding does not allow come back as lone surrogates; a NUL betrays UTF-16.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_lines(path: str | Path, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a text file, gzipped if it is named so, without their endings or a BOM."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise UserError(
            f"there is no encoding {encoding!r}", 'name one such as "latin-1"', key="encoding"
        ) from None
    opener = gzip.open if str(path).endswith(".gz") else open
    try:
        with opener(path, "rt", encoding=codec, errors="surrogateescape") as file:
            yield from checked_lines(file, str(path), encoding)
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(
            f"cannot be read: {cause}", "check the path and the file", where=Location(str(path))
        ) from error


def checked_lines(file: IO[str], source: str, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file that was opened with `errors="surrogateescape"`."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), 1):
        line = line.removesuffix("\n")
        if len(line) > MAX_LINE_LENGTH:
            raise UserError(
                f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters",
                "put one example on each line",
                where=Location(source, number),
            )
        if _NOT_TEXT.search(line):
            raise UserError(
                f"this is not {encoding} text",
                "save the file as UTF-8, or set the encoding key of the section that reads it, "
                'such as encoding="latin-1" or encoding="utf-16"',
                where=Location(source, number),
            )
        yield line


@contextmanager
def write_atomically(path: str | Path) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place of `path` once all of it is on the disk.

    Missing folders are made. A link, a pipe or a device is written through, never replaced.
    """
    if not trust.is_trusted():
        raise trust.refusal(f"this would write {path}")
    path = Path(path)
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    _flush_folder(path.parent)


def write_bytes(path: str | Path, content: bytes) -> None:
    """Writes a whole file atomically."""
    with write_atomically(path) as file:
        file.write(content)


def write_text(path: str | Path, text: str) -> None:
    """Writes a whole UTF-8 file atomically."""
    write_bytes(path, text.encode())


def read_folder(folder: str | Path) -> dict[str, bytes]:
    """The content of each file below the folder, by its path from there."""
    paths = sorted(Path(folder).rglob("*"))
    files = (path for path in paths if path.is_file() and path.suffix != ".partial")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def is_disk_full(error: Exception) -> bool:
    """Whether there was no room, which is the run's failure and not the user's fault."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _flush_folder(folder: Path) -> None:
    """Makes a renaming survive a power cut. Windows cannot open folders, and has no need to."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
