"""Finds all the errors that show without building anything."""

from __future__ import annotations

import contextlib
import difflib
import functools
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, cast

from monkeyrun.config import symbols
from monkeyrun.config.document import Document, Section
from monkeyrun.config.schema import Schema
from monkeyrun.config.typecheck import Unbuilt, accepts, describe, is_asset
from monkeyrun.config.values import MAX_NESTING, Atom, Reference, Symbol, atoms, map_atoms, render
from monkeyrun.errors import UserError, suggest

# What only shapes a part's training. A trained model does without these keys and their sections.
_TRAINING_KEYS = frozenset(
    ["initializers", "embedding_initializer", "input_initializers", "optimizer", "save_file"]
)


class Checker:
    """Checks the keys, classes, references, types and files of the sections that are in use.

    A reference among `stored_vocabularies` is not followed, and the `stored_files` are
    not looked for: a model's directory has both. `advice` says what replaces a name that is gone.
    """

    def __init__(
        self,
        document: Document,
        *,
        trusted: bool = True,
        training: bool = True,
        stored_vocabularies: Collection[str] = (),
        stored_files: Collection[str] = (),
        advice: Callable[[str], str | None] = lambda path: None,
    ) -> None:
        self.document = document
        self.trusted = trusted
        self.training = training
        self.errors: list[UserError] = []
        self.schemas: dict[str, Schema | None] = {}
        self._stored_vocabularies = stored_vocabularies
        self._stored_files = stored_files
        self._advice = advice
        self._trail: list[str] = []
        self._main_keys: Collection[str] = ()

    def check(self, section: Section, schema: Schema, keys: Collection[str]) -> None:
        """Checks a section's `keys` and all that they refer to, and adds to `errors`."""
        if section.name == "main":
            self._main_keys = schema.keys
        for key in section.entries:
            if key not in schema.keys and key != "class" and not schema.open_ended:
                self._fail(section, key, f"has no key {key}", self._home_of(key, schema))
            elif key in keys:
                self._check_value(section, key, schema)
        misspelt = {suggest(key, schema.keys) for key in section.entries if key not in schema.keys}
        for key in schema.required():
            if key not in section.entries and f"did you mean {key}?" not in misspelt:
                fix = f"add {key}=..., which is {describe(schema.annotation(key))}"
                self._fail(section, None, f"lacks the key {key}", fix)

    def keys_to_build(self, section: Section) -> list[str]:
        schema = self.schemas.get(section.name)
        skipped = () if self.training else _TRAINING_KEYS - set(schema.required() if schema else ())
        return [key for key in section.entries if key != "class" and key not in skipped]

    def schema(self, section: Section) -> Schema:
        """The schema of a section that has passed."""
        schema = self.schemas[section.name]
        assert schema is not None
        return schema

    def resolve(self, symbol: Symbol) -> Any:
        if fix := self._advice(symbol.path):
            raise UserError(f"monkeyrun has no {symbol.path}", fix)
        try:
            return symbols.resolve(symbol.path, trusted=self.trusted)
        except UserError:
            if symbol.may_be_text:
                return symbol.path
            raise

    def mismatch(self, section: Section, key: str, schema: Schema, value: Any) -> UserError | None:
        """The error, if `value`, which the key stands for, is not what the schema asks for."""
        annotation, written = schema.annotation(key), section.get(key)
        if accepts(annotation, value):
            return None
        fix = ""
        if accepts(annotation, [value]):
            fix = f"write {key}=[{render(written)}]"
        elif named := [atom for atom in atoms(value) if isinstance(atom, type)]:
            fix = (
                f"{cast(type, named[0]).__name__} is a class: give it a section, and refer to that"
            )
        elif accepts(annotation, render(written)):
            fix = f'write {key}="{written}"'
        else:
            fix = _relative_that_fits(annotation, value)
        targets = (self.document.target(reference) for reference in section.references(key))
        classes = [f"[{s.name}] is {s.get('class')}" for s, rest in targets if s and not rest]
        cause = f"{key} must be {describe(annotation)}, not {render(written):.200}"
        return section.error(key, cause + (f" ({', '.join(classes)})" if classes else ""), fix)

    def _check_value(self, section: Section, key: str, schema: Schema) -> None:
        value = map_atoms(functools.partial(self._preview, section, key), section.get(key))
        if error := self.mismatch(section, key, schema, value):
            self.errors.append(error)
        elif is_asset(schema.annotation(key)):
            for path in (atom for atom in atoms(value) if isinstance(atom, str)):
                if path not in self._stored_files and not Path(path).exists():
                    fix = "paths start at the working directory"
                    self._fail(section, key, f"{key}: there is no file {path}", fix)

    def _preview(self, section: Section, key: str, atom: Atom) -> Any:
        """What the atom will stand for, as far as that is known before building."""
        try:
            if isinstance(atom, Symbol):
                return self.resolve(atom)
            if isinstance(atom, Reference):
                return self._follow(atom)
        except UserError as error:
            self._fail(section, key, f"{key}: {error.cause}", error.fix)
            return Unbuilt()
        return atom

    def _follow(self, reference: Reference) -> Unbuilt:
        if reference.path in self._stored_vocabularies:
            return Unbuilt()
        section, attributes = self.document.target(reference)
        if section is None or section.name == "main":
            names = set(self.document.sections) - {"main"}
            raise UserError(f"there is no section {reference}", suggest(reference.path, names))
        if section.name in self._trail:
            cycle = [*self._trail[self._trail.index(section.name) :], section.name]
            raise UserError(f"the references form a cycle: {' -> '.join(cycle)}", "remove one")
        if len(self._trail) >= MAX_NESTING:
            raise UserError(f"references are nested deeper than the limit of {MAX_NESTING}")
        if section.name not in self.schemas:
            self._visit(section)
        schema = self.schemas[section.name]
        if schema is None or attributes:
            return Unbuilt()
        return Unbuilt(schema.result, exact=schema.deferred or isinstance(schema.target, type))

    def _visit(self, section: Section) -> None:
        schema = self.schemas[section.name] = self._schema(section)
        self._trail.append(section.name)
        if schema is not None:
            self.check(section, schema, self.keys_to_build(section))
        else:  # the sections behind it may have errors too
            for key in self.keys_to_build(section):
                map_atoms(functools.partial(self._preview, section, key), section.get(key))
        self._trail.pop()

    def _schema(self, section: Section) -> Schema | None:
        symbol = section.get("class")
        if not isinstance(symbol, Symbol):
            fix = "write a dotted name without quotes, such as class=encoders.SentenceEncoder"
            self._fail(section, "class", "names no class", fix)
            return None
        target = self._preview(section, "class", Symbol(symbol.path))
        if callable(target):
            return Schema(target)
        if not isinstance(target, Unbuilt):
            self._fail(section, "class", f"class: {symbol} is no class or function")
        return None

    def _home_of(self, key: str, schema: Schema) -> str:
        """A fix for an unknown key: the section that takes it, or else the nearest valid key."""
        near = suggest(key, schema.keys)
        for other in self.document:
            takes = self._main_keys if other.name == "main" else ()
            with contextlib.suppress(UserError, TypeError):
                takes = Schema(self.resolve(Symbol(str(other.get("class"))))).own
            if key in takes and key not in other.entries:
                return f"move it to [{other.name}]" + (f", or {near}" if "?" in near else "")
        return near

    def _fail(self, section: Section, key: str | None, cause: str, fix: str = "") -> None:
        self.errors.append(section.error(key, cause, fix))


def _relative_that_fits(annotation: Any, value: Any) -> str:
    """A fix for a section of the wrong class: one beside it, such as a view with more to show."""
    items = value if isinstance(value, list) else [value]
    for wrong in (item.kind for item in items if isinstance(item, Unbuilt) and item.kind):
        beside = getattr(sys.modules.get(wrong.__module__), "__dict__", {})
        classes = {name: kind for name, kind in beside.items() if isinstance(kind, type)}
        for near in difflib.get_close_matches(wrong.__name__, classes, cutoff=0.75):
            swapped = [Unbuilt(classes[near]) if i == Unbuilt(wrong) else i for i in items]
            if accepts(annotation, swapped if items is value else swapped[0]):
                return f"use {near} in place of {wrong.__name__}"
    return ""
