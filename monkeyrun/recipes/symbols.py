"""The symbols that a column's cells are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from unicodedata import normalize

from monkeyrun.readers.reader import Normalization, Tokenizer


@dataclass(frozen=True)
class Symbols:
    """How a column's cells are split, and why."""

    reason: str
    separator: str | None
    normalization: Normalization = "NFC"

    def split(self, cells: Sequence[str]) -> list[list[str]]:
        return list(map(Tokenizer(self.separator, self.normalization), cells))

    def lengths(self, cells: Sequence[str]) -> list[int]:
        return list(map(len, self.split(cells)))


def characters(cells: Sequence[str]) -> Symbols:
    """In the normal form with clearly fewer of them: decomposing shares what letters share."""
    composed, decomposed = (len(set(normalize(form, "".join(cells)))) for form in ("NFC", "NFD"))
    space = ", the space among them" if any(" " in cell for cell in cells) else ""
    if decomposed < 0.9 * composed:
        return Symbols(
            f"Characters{space}: {decomposed} in NFD, against {composed:,} in NFC.", "", "NFD"
        )
    return Symbols(f"Characters{space}: {composed:,} different ones.", "")


def small_symbols(cells: Sequence[str]) -> Symbols:
    """Symbols that the file separates by spaces, such as phones, or else characters."""
    tokens = [token for cell in cells for token in cell.split()]
    kinds = len(set(tokens))
    are_few = kinds <= min(1000, len(tokens) / 10) or fmean(map(len, tokens or [""])) <= 2.2
    if len(tokens) > 1.5 * len(cells) and are_few:
        return Symbols(f"Symbols between spaces: {kinds:,} different ones.", None)
    return characters(cells)


def features(cells: Sequence[str]) -> Symbols:
    separator = max(";|,+ ", key="".join(cells).count)
    reason = "Features. For predict, they follow the source after a tab."
    return Symbols(reason, separator.strip() or None)
