"""The values of the INI language: reading them from text, and writing them back."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from monkeyrun.errors import UserError

MAX_NESTING = 64


@dataclass(frozen=True)
class Symbol:
    """A dotted name: the class, function or object itself.

    On the command line and in the environment, `train.txt` is more likely a file. There the name
    `may_be_text`, which it is if it names nothing.
    """

    path: str
    may_be_text: bool = False

    def __str__(self) -> str:
        return self.path


@dataclass(frozen=True)
class Reference:
    """`<section>` or `<section.attribute>`: what another section builds."""

    path: str

    def __str__(self) -> str:
        return f"<{self.path}>"


@dataclass(frozen=True)
class Variable:
    """`$name`, until variables are expanded."""

    name: str

    def __str__(self) -> str:
        return f"${self.name}"


@dataclass(frozen=True)
class Template:
    """A string with braces in it, until variables are expanded."""

    text: str


class Formatted(str):
    """A string that remembers the template that it was expanded from."""

    __slots__ = ("template",)
    template: Template


Atom: TypeAlias = bool | int | float | str | Symbol | Reference | Variable | Template | None
Value: TypeAlias = "Atom | list[Value] | tuple[Value, ...]"

_CONSTANTS = {"true": True, "false": False, "none": None}
_CLOSING = {"[": "]", "(": ")"}
_BLANK = re.compile(r"(?:\s+|[;#].*)*")
_WORD = re.compile(r"[^\s,\[\]();#]+")
_NEXT_KEY = re.compile(r"^(\w+ *=|\[(?!True|False|None)[A-Za-z_]\w*\])", re.MULTILINE)
_INT = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NAME = r"[^\W\d]\w*"
# There are no escapes, so a string ends at the first quote after which its value could end.
_STRING = re.compile(r"""(["'])(.*?)\1(?=[^\S\n]*(?:[;#]|$))""", re.MULTILINE)
_ITEM_STRING = re.compile(r"""(["'])(.*?)\1(?=[^\S\n]*(?:[,\]);#]|$))""", re.MULTILINE)


class ValueParser:
    """Reads one value from `text`, at `position`. Inside brackets it may run over several lines."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position = position
        self.end = position

    def parse(self) -> Value:
        """Reads the value, which ends at `end`, and the comment after it, up to `position`."""
        start = self.position
        value = self._value(depth=0)
        self.end = self.position
        rest = self._rest_of_line(self.end)
        self.position += len(rest)
        if rest.strip()[:1] not in ("", ";", "#"):
            whole = (self.text[start : self.end] + rest).strip()
            fix = "start a comment with ;" if whole[0] in "[(<" else f'quote text: "{whole:.80}"'
            raise UserError(f"cannot understand {rest.strip()!r:.80} after the value", fix)
        return value

    def _value(self, depth: int) -> Value:
        first = self.text[self.position : self.position + 1]
        if first in _CLOSING:
            items = self._items(_CLOSING[first], depth + 1)
            return items if first == "[" else tuple(items)
        if first in ('"', "'"):
            return self._string(_ITEM_STRING if depth else _STRING)
        word = _WORD.match(self.text, self.position)
        if word is None:
            found = f"found {first!r}" if first.strip() else "found nothing"
            raise UserError(f"expected a value, {found}", 'write one, such as None or ""')
        self.position = word.end()
        return self._word(word[0])

    def _items(self, closing: str, depth: int) -> list[Value]:
        if depth > MAX_NESTING:
            raise UserError(
                f"brackets are nested deeper than the limit of {MAX_NESTING}", "flatten them"
            )
        opening = self.position
        self.position += 1
        items: list[Value] = []
        separated = True
        while (character := self._next_character()) != closing:
            if character == ",":
                self.position += 1
                separated = True
            elif separated and character and not self._at_next_key():
                items.append(self._value(depth))
                separated = False
            elif character in ("", "[") or self._at_next_key():
                self.position = opening
                raise UserError(f"this {self.text[opening]} is never closed", f"add the {closing}")
            else:
                raise UserError(f"expected a comma or {closing}, found {character!r}", "add it")
        self.position += 1
        return items

    def _string(self, pattern: re.Pattern[str]) -> str | Template:
        match = pattern.match(self.text, self.position)
        if match is None:
            quote = self.text[self.position]
            raise UserError("the string does not end", f"end it with {quote}, last in its value")
        self.position = match.end()
        text = match[2].replace("%%", "%")
        return Template(text) if "{" in text or "}" in text else text

    def _word(self, word: str) -> Atom:
        if word.lower() in _CONSTANTS:
            return _CONSTANTS[word.lower()]
        if _INT.fullmatch(word):
            return int(word)
        if _FLOAT.fullmatch(word) and abs(float(word)) != float("inf"):
            return float(word)
        if re.fullmatch(rf"\${_NAME}", word):
            return Variable(word[1:])
        if re.fullmatch(r"<[^<>]+>", word):
            return Reference(word[1:-1])
        if re.fullmatch(rf"{_NAME}(\.{_NAME})+", word):
            return Symbol(word)
        raise UserError(
            f"cannot understand {word!r:.80}",
            f'write text in straight quotes, "{word.strip("“”"):.80}", and a section as <name>',
        )

    def _next_character(self) -> str:
        if blank := _BLANK.match(self.text, self.position):
            self.position = blank.end()
        return self.text[self.position : self.position + 1]

    def _at_next_key(self) -> bool:
        return _NEXT_KEY.match(self.text, self.position) is not None

    def _rest_of_line(self, position: int) -> str:
        end = self.text.find("\n", position)
        return self.text[position : None if end < 0 else end]


def parse_loosely(text: str) -> Value:
    """A value from the command line or the environment, where a shell has eaten the quotes."""
    text = text.strip()
    if text[:1] in ("[", "(", "<", '"', "'"):
        return ValueParser(text).parse()
    try:
        parser = ValueParser(text)
        value = parser.parse()
    except UserError:
        return Template(text) if "{" in text else text
    if parser.end < len(text):
        return text
    return Symbol(value.path, may_be_text=True) if isinstance(value, Symbol) else value


def render(value: Value, *, templates: bool = False) -> str:
    """Text that reads back as `value`. With `templates`, strings get their variables back."""
    if isinstance(value, list | tuple):
        items = ", ".join(render(item, templates=templates) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if templates and isinstance(value, Formatted):
        value = value.template
    if isinstance(value, str):
        value = Template(value.replace("{", "{{").replace("}", "}}"))
    if isinstance(value, Template):
        quote = "'" if '"' in value.text and "'" not in value.text else '"'
        return quote + re.sub("%%+", lambda run: run[0] * 2, value.text) + quote
    return str(value)


def atoms(value: Value) -> list[Atom]:
    """Everything inside the value's brackets."""
    if isinstance(value, list | tuple):
        return [atom for item in value for atom in atoms(item)]
    return [value]


def map_atoms(function: Callable[[Atom], Any], value: Value) -> Any:
    """The same brackets, with `function` applied to everything inside them."""
    if isinstance(value, list | tuple):
        return type(value)(map_atoms(function, item) for item in value)
    return function(value)
