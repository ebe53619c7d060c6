"""The edits that the legacy pass makes. Every new entry keeps the place of the one it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

from monkeyrun.config.document import Document, Entry, Section
from monkeyrun.config.values import Reference, Symbol, Value


@dataclass
class Upgrade:
    """A document being rewritten. `notes` tell the user of what no longer has an effect.

    The file was written before `written_before`, if it has a spelling that was retired then.
    """

    document: Document
    notes: list[str] = field(default_factory=list)
    written_before: date = date.max

    def editors(self) -> list[Editor]:
        return [Editor(self, section) for section in self.document]

    def editor_of(self, value: Value) -> Editor | None:
        """The section that the value refers to, if it is a reference to one."""
        section = self.document.sections.get(value.path) if isinstance(value, Reference) else None
        return None if section is None else Editor(self, section)


@dataclass
class Editor:
    upgrade: Upgrade
    section: Section

    @property
    def kind(self) -> str:
        """The path of the section's class."""
        symbol = self.section.get("class")
        return symbol.path if isinstance(symbol, Symbol) else ""

    def __contains__(self, key: str) -> bool:
        return key in self.section.entries

    def get(self, key: str, default: Value = None) -> Value:
        return self.section.get(key, default)

    def become(self, kind: str) -> None:
        self.set("class", Symbol(kind))

    def set(self, key: str, value: Value, at: str = "class") -> None:
        """Sets a key. A new one takes the place of the key `at`."""
        old = self.section.entries.get(key)
        new = Entry(value, self.section.place(at)) if old is None else old.rewritten(value)
        self.section.entries[key] = new

    def default(self, key: str, value: Value, at: str = "class") -> None:
        if key not in self:
            self.set(key, value, at)

    def pop(self, key: str, default: Value = None) -> Value:
        return self.section.entries.pop(key).value if key in self else default

    def rename(self, old: str, new: str, convert: Callable[[Value], Value] | None = None) -> None:
        if old not in self:
            return
        if new in self and new != old:
            raise self.section.error(old, f"{old} and {new} are the same key", f"remove {old}")
        entry = self.section.entries.pop(old)
        self.section.entries[new] = entry.rewritten(convert(entry.value)) if convert else entry

    def move(self, key: str, other: Editor, new: str | None = None) -> None:
        """Moves a key to another section, unless that has it already."""
        if key in self:
            other.section.entries.setdefault(new or key, self.section.entries.pop(key))

    def ignore(self, *keys: str) -> None:
        for key in (key for key in keys if key in self):
            self.note(key, f"{key} has no effect in monkeyrun")
            self.pop(key)

    def note(self, key: str, text: str) -> None:
        self.upgrade.notes.append(str(self.section.error(key, text)))

    def retired(self, year: int, month: int, day: int) -> None:
        """Records that the section has a spelling which Neural Monkey dropped on that day."""
        self.upgrade.written_before = min(self.upgrade.written_before, date(year, month, day))

    def add_section(self, suffix: str, kind: str) -> Editor:
        """A new section, named after this one."""
        sections = self.upgrade.document.sections
        name = f"{self.section.name}_{suffix}"
        while name in sections:
            name += "_"
        sections[name] = Section(name, self.section.where)
        editor = Editor(self.upgrade, sections[name])
        editor.become(kind)
        return editor

    def reference(self) -> Reference:
        return Reference(self.section.name)


def as_list(value: Value) -> list[Value]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
