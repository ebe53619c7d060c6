"""Expands `$name`, `"{name}"` and `<main.key>`."""

from __future__ import annotations

import os
import re
import string
import time
from dataclasses import replace

from monkeyrun.config.document import Document, Entry, Section
from monkeyrun.config.values import (
    MAX_NESTING,
    Atom,
    Formatted,
    Reference,
    Symbol,
    Template,
    Value,
    Variable,
    atoms,
    map_atoms,
    parse_loosely,
)
from monkeyrun.errors import UserError, raise_all, suggest

MAX_VALUE_SIZE = 2**20


def timestamp() -> str:
    """The value of the variable `TIME`."""
    return time.strftime("%Y-%m-%d-%H-%M-%S")


def expand_variables(document: Document, now: str | None = None) -> Document:
    """The document with values in place of variables, and without `[vars]`."""
    document = document.copy()
    variables = document.sections.pop("vars", None)
    expander = _Expander(now or timestamp(), document.sections.get("main"))
    for name, entry in variables.entries.items() if variables else ():
        expander.variables[name] = expander.variables[name.lower()] = expander.entry(entry).value
    for section in document:
        section.entries = {key: expander.entry(entry) for key, entry in section.entries.items()}
    raise_all(expander.errors)
    return document


def names_in_use(document: Document) -> set[str]:
    """The variables that a document which expands has values of, in lower case."""
    values = (atom for s in document for entry in s.entries.values() for atom in atoms(entry.value))
    names = set()
    for atom in values:
        if isinstance(atom, Variable):
            names.add(atom.name)
        elif isinstance(atom, Template):
            names |= {name for _, name, _, _ in string.Formatter().parse(atom.text) if name}
    return {name.lower() for name in names}


class _Expander:
    def __init__(self, now: str, main: Section | None) -> None:
        self.variables: dict[str, Value] = {"TIME": now}
        self.main = dict(main.entries) if main else {}
        self.errors: list[UserError] = []
        self._open_keys: list[str] = []
        self._size = 0

    def entry(self, entry: Entry) -> Entry:
        self._size = 0
        try:
            value = map_atoms(self._atom, entry.value)
            _check_nesting(value)
        except UserError as error:
            self.errors.append(UserError(error.cause, error.fix, where=entry.where))
            value = ""
        return replace(entry, value=value)

    def _atom(self, atom: Atom) -> Value:
        if isinstance(atom, Variable):
            return map_atoms(self._counted, self._lookup(atom.name))  # type: ignore[no-any-return]
        if isinstance(atom, Template):
            return self._format(atom)
        if isinstance(atom, Reference) and atom.path.startswith("main."):
            return self._main_value(atom.path.removeprefix("main."))
        return self._counted(atom)

    def _counted(self, atom: Atom) -> Atom:
        """A few lines of variables that double each other could otherwise fill the memory."""
        self._size += 16 + (len(atom) if isinstance(atom, str) else 0)
        if self._size > MAX_VALUE_SIZE:
            raise UserError(f"the value grows past the limit of {MAX_VALUE_SIZE:,} characters")
        return atom

    def _lookup(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        if name not in os.environ:
            near = suggest(name, self.variables)
            raise UserError(
                f"there is no variable {name}",
                (f"{near} Otherwise " if near.endswith("?") else "")
                + f"set it above this line in [vars], with -v {name}=..., or in the environment",
            )
        try:
            value = parse_loosely(os.environ[name])
        except UserError:
            return os.environ[name]
        return map_atoms(_as_written, value)  # type: ignore[no-any-return]

    def _format(self, template: Template) -> Formatted:
        pieces = []
        try:
            for literal, name, spec, conversion in string.Formatter().parse(template.text):
                pieces.append(str(self._counted(literal)))
                if name is not None:
                    pieces.append(str(self._counted(self._field(name, spec or "", conversion))))
        except UserError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            cause = f"cannot fill in {template.text!r:.80}: {error}"
            raise UserError(cause, "write a brace that is just text twice: {{ or }}") from None
        formatted = Formatted("".join(pieces))
        formatted.template = template
        return formatted

    def _field(self, name: str, spec: str, conversion: str | None) -> str:
        if not name.isidentifier() or re.search(r"\d{4}", spec):
            raise ValueError("braces hold a variable's name, and a format no wider than 999")
        value = self._lookup(name)
        value = value.path if isinstance(value, Symbol) else value
        return format(string.Formatter().convert_field(value, conversion), spec)

    def _main_value(self, key: str) -> Value:
        if key not in self.main:
            raise UserError(f"[main] has no key {key}", suggest(key, self.main))
        if key in self._open_keys or len(self._open_keys) > MAX_NESTING:
            raise UserError(f"<main.{key}> is defined by itself", "give it a value")
        self._open_keys.append(key)
        try:
            return map_atoms(self._atom, self.main[key].value)  # type: ignore[no-any-return]
        finally:
            self._open_keys.pop()


def _as_written(atom: Atom) -> Atom:
    """The environment's own `$` and braces are text."""
    if isinstance(atom, Template):
        return atom.text
    return str(atom) if isinstance(atom, Variable) else atom


def _check_nesting(value: Value) -> None:
    level, size = [value], 0
    for _ in range(MAX_NESTING + 1):
        level = [item for v in level if isinstance(v, list | tuple) for item in v]
        size += 16 * len(level)
        if size > MAX_VALUE_SIZE:
            raise UserError(f"the value grows past the limit of {MAX_VALUE_SIZE:,} characters")
    if level:
        raise UserError(f"brackets are nested deeper than the limit of {MAX_NESTING}")
