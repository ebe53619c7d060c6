"""Whether a table's first row names its columns, and what the names mean."""

from collections import Counter
from collections.abc import Sequence

from monkeyrun.recipes.symbols import small_symbols

ROLES = {
    "source": ("source", "src", "input"),
    "target": ("target", "tgt", "output"),
    "features": ("features", "feats", "msd", "tags"),
    "text": ("text", "sentence", "input", "word"),
    "label": ("label", "class", "category", "target"),
}
"""For each series, the usual names of its column. An earlier one is the better sign."""

TITLES = frozenset(
    "form grapheme graphemes id ipa lemma phoneme phonemes phones pronunciation "
    "transcription".split()
).union(*ROLES.values())
"""The further ones say nothing of the direction: `form, lemma` is a task as `lemma, form` is."""


def has_known_titles(row: Sequence[str]) -> bool:
    return len(TITLES.intersection(map(str.casefold, row))) >= 2


def first_row_stands_out(columns: Sequence[Sequence[str]]) -> bool:
    """It lacks one of the labels that the other rows have, or else has a symbol of its own."""
    counts = [Counter(column[1:]) for column in columns]
    is_label = [
        column[0] in own
        for column, own in zip(columns, counts, strict=True)
        if min(own.values()) >= 3
    ]
    return not all(is_label) if is_label else any(map(_starts_with_a_stranger, columns))


def _starts_with_a_stranger(cells: Sequence[str]) -> bool:
    """The first cell has a symbol of its own, which hardly any other cell has."""
    rows = list(map(set, small_symbols(cells).split(cells)))
    counts = Counter(symbol for row in rows for symbol in row)
    strange = [any(counts[symbol] == 1 for symbol in row) for row in rows]
    return strange[0] and sum(strange) <= 1 + len(rows) / 100 and len(rows) >= 20
