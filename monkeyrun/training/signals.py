"""Stopping on request, at a moment of the loop's choosing."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def deferring_signals() -> Iterator[StopRequest]:
    """Notes SIGINT and SIGTERM instead of dying of them. A second Ctrl-C does not wait."""
    request = StopRequest()

    def note(number: int, frame: object) -> None:
        if number == request.signal == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal = number

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
