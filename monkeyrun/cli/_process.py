"""Settings of the whole process, which a command may change and a library may not."""

from __future__ import annotations

import ctypes
import logging
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tqdm import tqdm

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4

# Some libraries give a bare root logger a handler of its own, which would repeat each of our lines.
_SILENCE = logging.NullHandler()


class _TerminalLog(logging.Handler):
    """Writes to standard error, above a progress bar if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        try:
            tqdm.write(prefix + record.getMessage(), file=sys.stderr)
        except OSError:  # a run outlives `| head` and a closed terminal
            forget(sys.stderr)


@contextmanager
def owned() -> Iterator[None]:
    """Logs to the terminal, exits cleanly on SIGTERM, and keeps freed memory."""
    _keep_freed_memory()
    logging.raiseExceptions = False  # a full disk is reported once, by whatever cannot be saved
    logger, handler = logging.getLogger("monkeyrun"), _TerminalLog(logging.INFO)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logging.getLogger().addHandler(_SILENCE)
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        logger.removeHandler(handler)


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each step would fault them in again."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def forget(stream: TextIO) -> None:
    """After its reader has gone, so that Python's own last flush does not complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
