"""An INI file that a user names is code, like a script. One in a directory is only data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from monkeyrun.errors import UserError

_IS_TRUSTED = ContextVar("is_trusted", default=True)


@contextmanager
def trusting(trusted: bool) -> Iterator[None]:
    """Says, for this thread, whose word the block acts on. Trust that is lost is not regained."""
    token = _IS_TRUSTED.set(trusted and is_trusted())
    try:
        yield
    finally:
        _IS_TRUSTED.reset(token)


def is_trusted() -> bool:
    return _IS_TRUSTED.get()


def refusal(cause: str) -> UserError:
    return UserError(
        f"{cause}, and a model's directory is only data",
        "pass --trust-code if you trust whoever made this model",
    )
