"""An INI file with the command line's overrides."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monkeyrun.compat.legacy import upgrade
from monkeyrun.compat.names import advice, current_key, current_symbol
from monkeyrun.config.document import Document, Section, read_document
from monkeyrun.config.symbols import looks_like_code
from monkeyrun.config.values import Atom, Symbol, map_atoms
from monkeyrun.config.variables import expand_variables, names_in_use, timestamp
from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.training.directory import earlier_time

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """The arguments of `-s` and of `-v`."""

    settings: Sequence[str] = ()
    variables: Sequence[str] = ()

    def apply(self, document: Document) -> Document:
        document = document.copy()
        for setting in (*self.settings, *(f"vars.{variable}" for variable in self.variables)):
            document.override(setting, current_key)
        return _with_text_settled(document)


def _with_text_settled(document: Document) -> Document:
    """Makes strings of the shell's dotted words that name no code, so they are stored as such."""

    def settle(atom: Atom) -> Atom:
        if not (isinstance(atom, Symbol) and atom.may_be_text):
            return atom
        path = current_symbol(atom.path)
        return atom if looks_like_code(path) or advice(path) else atom.path

    for section in document:
        for key, entry in section.entries.items():
            if key != "class":
                section.entries[key] = replace(entry, value=map_atoms(settle, entry.value))
    return document


@dataclass(frozen=True)
class Configuration:
    """The file as `written`, with overrides, and as `resolved`: expanded, in current spellings.

    `time` is the value of the variable `TIME`.
    """

    path: Path
    written: Document
    resolved: Document
    time: str = ""

    @classmethod
    def read(
        cls,
        path: str | Path,
        overrides: Overrides | None = None,
        now: str | None = None,
        *,
        continuing: bool = False,
    ) -> Configuration:
        """When `continuing`, `TIME` is what it was in the file's latest run, if there is one."""
        written = (overrides or Overrides()).apply(read_document(path))
        now = now or timestamp()
        expanded = expand_variables(written, now)
        if continuing and "main" in expanded.sections:
            now = earlier_time(str(expanded.sections["main"].get("output")), now) or now
            expanded = expand_variables(written, now)
        used = names_in_use(written)
        for name in (own.partition("=")[0].strip() for own in (overrides or Overrides()).variables):
            if name.lower() not in used:
                log.warning("-v %s has no effect on %s: %s", name, path, suggest(name, used))
        upgraded = upgrade(_with_text_settled(expanded))
        for note in upgraded.notes:
            log.warning("%s", note)
        if "main" not in upgraded.document.sections:
            raise UserError("there is no section [main]", "add it", where=Location(str(path)))
        main = upgraded.document.sections["main"]  # where None stands for the default
        main.entries = {key: e for key, e in main.entries.items() if e.value is not None}
        return cls(Path(path), written, upgraded.document, now)

    @property
    def main(self) -> Section:
        return self.resolved.sections["main"]

    @property
    def threads(self) -> int | None:
        """`num_threads`, which is needed before anything is checked or built."""
        threads = self.main.get("num_threads")
        return threads if isinstance(threads, int) and threads > 0 else None

    def sections_behind(self, keys: Iterable[str], skip: Sequence[str] = ()) -> list[Section]:
        """The sections that those keys of `[main]` lead to, other than through keys in `skip`."""
        found: dict[str, Section] = {}
        waiting = [reference for key in keys for reference in self.main.references(key)]
        while waiting:
            section, _ = self.resolved.target(waiting.pop())
            if section is not None and section.name not in found:
                found[section.name] = section
                followed = (key for key in section.entries if key not in skip)
                waiting += [reference for key in followed for reference in section.references(key)]
        return [section for section in self.resolved if section.name in found]
