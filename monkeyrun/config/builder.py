"""Calls each section's class with the section's keys."""

from __future__ import annotations

import functools
import inspect
import sys
import traceback
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from monkeyrun import trust
from monkeyrun.config.checker import Checker
from monkeyrun.config.document import Section
from monkeyrun.config.schema import Schema
from monkeyrun.config.typecheck import is_asset
from monkeyrun.config.values import Atom, Reference, Symbol, map_atoms
from monkeyrun.errors import UserError, suggest
from monkeyrun.files import Source, StoredCopy, is_disk_full
from monkeyrun.graph.part import Part, PartSettings
from monkeyrun.graph.seeds import derive_seed, seeded
from monkeyrun.vocabulary import Vocabulary

_LIBRARIES = {"monkeyrun", "numpy", "torch", *sys.stdlib_module_names}


@dataclass
class Assets:
    """What a model took from outside its INI file, and needs again wherever it is used.

    `vocabularies` go by the reference that led to them, `files` by the path in the INI, and the
    `folders` of what parts have kept by the section.
    """

    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)


class Builder:
    """Builds the sections that a checker has passed, each once, when first referred to."""

    def __init__(self, checker: Checker, seed: int, stored: Assets | None = None) -> None:
        self.checker = checker
        self.seed = seed
        stored = stored or Assets()
        self.assets = Assets(dict(stored.vocabularies), dict(stored.files), stored.folders)
        self.built: dict[str, Any] = {}

    def arguments(self, section: Section, schema: Schema, keys: Collection[str]) -> dict[str, Any]:
        """The built values of those of `keys` that the section has."""
        arguments = {}
        for key in (key for key in section.entries if key in keys):
            value = map_atoms(functools.partial(self._atom, section, key), section.get(key))
            if error := self.checker.mismatch(section, key, schema, value):
                raise error
            if is_asset(schema.annotation(key)):
                value = map_atoms(self._asset, value)
            if schema.annotation(key) == Source and section.name in self.assets.folders:
                value = StoredCopy(self.assets.folders[section.name])
            arguments[key] = value
        return arguments

    def kept_files(self) -> dict[str, dict[str, bytes]]:
        """The `files_to_keep` of each section that has any."""
        parts = {name: built for name, built in self.built.items() if isinstance(built, Part)}
        return {name: files for name, part in parts.items() if (files := part.files_to_keep())}

    def section_of(self, built: object) -> Section | None:
        """The section that built the object or, for an inner part, the part that made it."""
        for name, other in self.built.items():
            inner = other.inner_parts().values() if isinstance(other, Part) else ()
            if any(built is candidate for candidate in (other, *inner)):
                return self.checker.document.sections[name]
        return None

    def _atom(self, section: Section, key: str, atom: Atom) -> Any:
        if isinstance(atom, Symbol):
            return self.checker.resolve(atom)
        if not isinstance(atom, Reference):
            return str(atom) if isinstance(atom, str) else atom
        if atom.path in self.assets.vocabularies:
            return self.assets.vocabularies[atom.path]
        target, attributes = self.checker.document.target(atom)
        assert target is not None  # the checker has seen to that
        found = self._section(target)
        for attribute in attributes:
            public = [name for name in dir(found) if not name.startswith("_")]
            if attribute not in public:
                cause = f"{key}: {atom} has no attribute {attribute}"
                raise section.error(key, cause, suggest(attribute, public)[:300])
            found = getattr(found, attribute)
            is_code = inspect.isroutine(found) or inspect.isclass(found) or inspect.ismodule(found)
            if is_code and not self.checker.trusted:
                refusal = trust.refusal(f"{key}: {atom} is code")
                raise section.error(key, refusal.cause, refusal.fix)
        if isinstance(found, Vocabulary):
            self.assets.vocabularies[atom.path] = found
        return found

    def _asset(self, path: Atom) -> Atom:
        return self.assets.files.setdefault(path, path) if isinstance(path, str) else path

    def _section(self, section: Section) -> Any:
        if section.name not in self.built:
            schema = self.checker.schema(section)
            arguments = self.arguments(section, schema, self.checker.keys_to_build(section))
            try:
                with trust.trusting(self.checker.trusted):
                    self.built[section.name] = self._call(section.name, schema, arguments)
            except Exception as error:
                if is_disk_full(error):
                    raise
                raise locate(error, section) from error
        return self.built[section.name]

    def _call(self, section_name: str, schema: Schema, arguments: Mapping[str, Any]) -> Any:
        own = {k: v for k, v in arguments.items() if k in schema.own or k not in schema.common}
        if schema.deferred:
            return functools.partial(schema.target, **own)
        if "name" in schema.own and schema.own["name"].default is inspect.Parameter.empty:
            own.setdefault("name", section_name)
        name = arguments.get("name") or section_name
        with seeded(derive_seed(self.seed, name)):
            built = schema.target(**own)
        if isinstance(built, Part):
            built.name = name
            built.settings = PartSettings(**{k: v for k, v in arguments.items() if k not in own})
        return built


def locate(error: Exception, section: Section) -> UserError:
    """An error that a section's class raised, with the line of the key that it is about."""
    if not isinstance(error, UserError):
        error = UserError(_described(error))
    if error.where is not None:
        return error
    named = (key for key in section.entries if key in error.cause.split() and key != "class")
    return section.error(error.key or next(named, None), error.cause, error.fix)


def _described(error: Exception) -> str:
    """In place of a traceback: the error, and the last line of the user's own code that ran."""
    is_message = isinstance(error, ValueError | OSError | RuntimeError) and str(error)
    text = str(error) if is_message else f"{type(error).__name__}: {error}"
    own = [
        f" (raised at {frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
    ]
    return text + "".join(own[-1:])
