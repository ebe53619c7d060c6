"""An INI file as sections of keys and values, each of which knows where it was written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from monkeyrun.config.values import (
    Reference,
    Template,
    Value,
    ValueParser,
    Variable,
    atoms,
    parse_loosely,
    render,
)
from monkeyrun.errors import Location, UserError, raise_all
from monkeyrun.files import read_lines

MAX_FILE_LENGTH = 2**22

_HEADER = re.compile(r"\[\s*([^\[\]]*[^\[\]\s])\s*\]\s*(?:[;#].*)?")
_KEY = re.compile(r"([\w.-]+)\s*[=:][^\S\n]*")


@dataclass(frozen=True)
class Entry:
    """A key's value. `text` is how it was written, on `lines` lines, and `comment` follows it."""

    value: Value
    where: Location
    text: str | None = None
    comment: str = ""
    lines: int = 1

    def rewritten(self, value: Value) -> Entry:
        """Another value in the same place."""
        return replace(self, value=value, text=None)


@dataclass
class Section:
    """The keys under one header."""

    name: str
    where: Location
    entries: dict[str, Entry] = field(default_factory=dict)

    def get(self, key: str, default: Value = None) -> Value:
        return self.entries[key].value if key in self.entries else default

    def has_class(self, path: str) -> bool:
        """Whether it names that class of monkeyrun, with the package's name or without."""
        return str(self.get("class")).removeprefix("monkeyrun.") == path

    def place(self, key: str | None) -> Location:
        """The line of the key, or of the header if the section lacks it."""
        return self.entries[key].where if key in self.entries else self.where

    def error(self, key: str | None, cause: str, fix: str = "") -> UserError:
        return UserError(f"[{self.name}] {cause}", fix, where=self.place(key))

    def references(self, key: str) -> list[Reference]:
        return [atom for atom in atoms(self.get(key)) if isinstance(atom, Reference)]


@dataclass
class Document:
    """The sections of the file `source`."""

    source: str
    sections: dict[str, Section] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Section]:
        return iter(list(self.sections.values()))

    def copy(self) -> Document:
        sections = {s.name: replace(s, entries=dict(s.entries)) for s in self}
        return Document(self.source, sections)

    def target(self, reference: Reference) -> tuple[Section | None, list[str]]:
        """The section meant, whose name may have dots too, and the attributes to follow from it."""
        names = reference.path.split(".")
        for length in range(len(names), 0, -1):
            if section := self.sections.get(".".join(names[:length])):
                return section, names[length:]
        return None, []

    def render(self) -> str:
        """The document as a file, without comments."""
        return "\n".join(
            f"[{section.name}]\n"
            + "".join(f"{key}={render(entry.value)}\n" for key, entry in section.entries.items())
            for section in self
        )

    def override(self, setting: str, same_key: Callable[[str], str] = str) -> None:
        """Applies `[section.]key=value`, in place of each key that `same_key` spells alike."""
        where = Location(f"-s {setting}".replace("-s vars.", "-v "))
        path, equals, text = setting.partition("=")
        name, _, key = path.strip().rpartition(".")
        if not equals or not key:
            raise UserError("this sets no key", "write [section.]key=value", where=where)
        try:
            entry = Entry(parse_loosely(text), where)
        except UserError as error:
            raise UserError(error.cause, error.fix, where=where) from None
        section = self.sections.setdefault(name or "main", Section(name or "main", where))
        if name == "vars":
            _set_variable(section, key, entry)
            return
        key = key.lower()
        for old in [k for k in section.entries if k != key and same_key(k) == same_key(key)]:
            del section.entries[old]
        section.entries[key] = entry


def _set_variable(variables: Section, name: str, entry: Entry) -> None:
    name = next((old for old in variables.entries if old.lower() == name.lower()), name)
    needs_others = any(isinstance(atom, Variable | Template) for atom in atoms(entry.value))
    if name in variables.entries or needs_others:
        variables.entries[name] = entry
    else:  # first, where the file's own variables see it
        variables.entries = {name: entry, **variables.entries}


def read_document(path: str | Path) -> Document:
    """Reads a file. All its errors of syntax are raised together."""
    lines = []
    length = 0
    for line in read_lines(path):
        lines.append(line.strip())
        length += len(line) + 1
        if length > MAX_FILE_LENGTH:
            cause = f"longer than the limit of {MAX_FILE_LENGTH:,} characters for an INI file"
            raise UserError(cause, "check the path", where=Location(str(path)))
    return _Reader(lines, str(path)).read()


class _Reader:
    """Walks over stripped lines."""

    MAX_ERRORS = 20

    def __init__(self, lines: list[str], source: str) -> None:
        self.lines = lines
        self.text = "\n".join(lines)
        self.document = Document(source)
        self.section: Section | None = None

    def read(self) -> Document:
        errors: list[UserError] = []
        index = position = 0
        recovering = False
        while index < len(self.lines) and len(errors) < self.MAX_ERRORS:
            line, taken = self.lines[index], 1
            # After an error, the rest of its value would only give more of them.
            recovering = recovering and not (_HEADER.fullmatch(line) or _KEY.match(line))
            try:
                if line[:1] not in ("", ";", "#") and not recovering:
                    taken = self._statement(line, position, self._location(index))
            except UserError as error:
                error.where = error.where or self._location(index)
                errors.append(error)
                recovering = True
            position += sum(len(line) + 1 for line in self.lines[index : index + taken])
            index += taken
        raise_all(errors)
        if defaults := self.document.sections.pop("DEFAULT", None):
            for section in self.document:
                section.entries = defaults.entries | section.entries
        return self.document

    def _statement(self, line: str, position: int, where: Location) -> int:
        """Reads a header or a key, and says how many lines that took."""
        if header := _HEADER.fullmatch(line):
            self.section = Section(header[1], where)
            first = self.document.sections.setdefault(header[1], self.section)
            if first is not self.section:
                cause = f"[{first.name}] already stands on line {first.where.line}"
                raise UserError(cause, "merge the two, or rename one")
            return 1
        key = _KEY.match(line)
        if key is None:
            fix = "write key=value, [section] or a ; comment"
            raise UserError(f"cannot understand {line!r:.80}", fix)
        if self.section is None:
            raise UserError(f"{key[1]} is in no section", "put a header such as [main] above it")
        entry = self._entry(position + key.end(), where)
        name = key[1] if self.section.name == "vars" else key[1].lower()
        if name in self.section.entries:
            cause = f"{name} is already set on line {self.section.place(name).line}"
            raise UserError(cause, "remove one of the two")
        self.section.entries[name] = entry
        return entry.lines

    def _entry(self, start: int, where: Location) -> Entry:
        parser = ValueParser(self.text, start)
        try:
            value = parser.parse()
        except UserError as error:
            error.where = self._location(self.text.count("\n", 0, parser.position))
            raise
        text, comment = self.text[start : parser.end], self.text[parser.end : parser.position]
        return Entry(value, where, text, comment, text.count("\n") + 1)

    def _location(self, index: int) -> Location:
        return Location(self.document.source, index + 1)
