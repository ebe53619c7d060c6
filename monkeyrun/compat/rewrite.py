"""An upgraded document as the text that it came from, with comments and variables in place."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence

from monkeyrun.config.document import Document, Entry, Section
from monkeyrun.config.values import render

log = logging.getLogger(__name__)


def rewrite(lines: Sequence[str], old: Document, new: Document) -> str:
    """`lines`, which read as `old`, changed only where `new` differs. `[vars]` stays as it is."""
    # What stands on each line, counted from 1, and what is added after it.
    kept = dict(enumerate(lines, 1))
    added: dict[int, list[str]] = defaultdict(list)
    unchanged = {
        entry.where
        for section in new
        for key, entry in section.entries.items()
        if _is_unchanged(key, entry, old.sections.get(section.name))
    }
    comments = {}
    for section in (section for section in old if section.name != "vars"):
        if section.name not in new.sections and section.where.line:
            del kept[section.where.line]
        for entry in section.entries.values():
            if entry.where not in unchanged and (first := entry.where.line):
                gone = [kept.pop(number, "") for number in range(first, first + entry.lines)]
                added[first] += [line for line in gone if line.lstrip()[:1] in (";", "#")]
                comments[first] = entry.comment
    for section in new:
        before = old.sections.get(section.name)
        places = _lines_of(before)
        if not places:
            added[len(lines)] += ["", f"[{section.name}]"]
        for key, entry in section.entries.items():
            if not _is_unchanged(key, entry, before):
                line = entry.where.line if entry.where.line in places else None
                place = places[line] if line else max(places.values(), default=len(lines))
                text = entry.text or render(entry.value, templates=True)
                if "$" in _old_text(old, entry) and "$" not in text:
                    log.warning("%s: %s now holds a value in place of a variable", entry.where, key)
                added[place].append(f"{key}={text}{comments.pop(line or 0, '')}")
    for line, comment in comments.items():
        added[line] += [comment.strip()] if comment else []
    numbers = range(1, len(lines) + 1)
    result = [text for n in numbers for text in ([kept[n]] if n in kept else []) + added[n]]
    return "".join(f"{line}\n" for line in result)


def _old_text(old: Document, entry: Entry) -> str:
    entries = (other for section in old for other in section.entries.values())
    return next((other.text or "" for other in entries if other.where == entry.where), "")


def _is_unchanged(key: str, entry: Entry, before: Section | None) -> bool:
    return entry.text is not None and before is not None and before.place(key) == entry.where


def _lines_of(section: Section | None) -> dict[int, int]:
    """The first and the last line of the header, and of each entry under it."""
    if section is None or section.where.line is None:
        return {}
    spans = ((entry.where.line or 0, entry.lines) for entry in section.entries.values())
    header = section.where.line
    return {header: header} | {first: first + count - 1 for first, count in spans if first > header}
