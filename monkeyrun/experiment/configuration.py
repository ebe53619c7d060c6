"""An INI file with the command line's overrides."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from monkeyrun.compat.legacy import upgrade
from monkeyrun.compat.names import current_key
from monkeyrun.config.document import Document, Section, read_document
from monkeyrun.config.variables import expand_variables
from monkeyrun.errors import Location, UserError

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
        return document


@dataclass(frozen=True)
class Configuration:
    """The file as `written`, with overrides, and as `resolved`: expanded, in current spellings."""

    path: Path
    written: Document
    resolved: Document

    @classmethod
    def read(
        cls, path: str | Path, overrides: Overrides | None = None, now: str | None = None
    ) -> Configuration:
        written = (overrides or Overrides()).apply(read_document(path))
        upgraded = upgrade(expand_variables(written, now))
        for note in upgraded.notes:
            log.warning("%s", note)
        if "main" not in upgraded.document.sections:
            raise UserError("there is no section [main]", "add it", where=Location(str(path)))
        main = upgraded.document.sections["main"]  # where None stands for the default
        main.entries = {key: e for key, e in main.entries.items() if e.value is not None}
        return cls(Path(path), written, upgraded.document)

    @property
    def main(self) -> Section:
        return self.resolved.sections["main"]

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
