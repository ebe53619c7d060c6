"""The failures that a user is told about, each without a traceback."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class Location:
    """A file, or a command-line argument, and a line of it counted from 1."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


class UserError(ValueError):
    """The configuration, the data or a checkpoint is at fault: exit status 2.

    A constructor does not know where it was called from. It names the argument as `key`, and the
    builder fills in that key's file and line.
    """

    def __init__(
        self, cause: str, fix: str = "", *, where: Location | None = None, key: str | None = None
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.where = where
        self.key = key

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return place + self.cause + (f"\n  fix: {self.fix}" if self.fix else "")


class UserErrors(UserError):
    """Several errors, found together so that they can be mended together."""

    def __init__(self, errors: Sequence[UserError]) -> None:
        super().__init__("\n".join([f"{len(errors)} errors", *map(str, errors)]))
        self.errors = errors


class RunError(RuntimeError):
    """The run itself failed, for example by diverging: exit status 1."""


class Stopped(Exception):
    """Training has saved its state and stopped, as a signal asked: exit status 128 + signal."""

    def __init__(self, signal: int, step: int) -> None:
        super().__init__(
            f"stopped and saved at step {step}: the same command with --resume goes on"
        )
        self.signal = signal


def raise_all(errors: Iterable[UserError]) -> None:
    """Raises the errors, if there are any, each once."""
    flat = (e for error in errors for e in getattr(error, "errors", [error]))
    distinct = list({str(error): error for error in flat}.values())
    if distinct:
        raise distinct[0] if len(distinct) == 1 else UserErrors(distinct)


def suggest(name: str, valid: Iterable[str]) -> str:
    """A fix for a misspelt name: the nearest valid one, or else the choice."""
    names = sorted(valid)
    by_lower_case = {candidate.lower(): candidate for candidate in names}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]}?"
    return f"use one of: {', '.join(names)}" if names else "remove it"


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"this needs the package {module}, which cannot be imported: {error}",
            f'run pip install ".[{extra}]" in a clone of monkeyrun',
        ) from error
