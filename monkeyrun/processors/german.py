"""Reversible splitting of German contractions, pronoun endings and marked compounds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

_CONTRACTIONS = {
    "am": ("an", "dem"),
    "ans": ("an", "das"),
    "beim": ("bei", "dem"),
    "im": ("in", "dem"),
    "ins": ("in", "das"),
    "vom": ("von", "dem"),
    "zum": ("zu", "dem"),
    "zur": ("zu", "der"),
}
_CONTRACTED = {pair: word for word, pair in _CONTRACTIONS.items()}
_PRONOUN = re.compile("([mdsk]?ein|[iI]hr|unser|euer|dies|welch|jed|all)(e[srmn]?)")
_ENDING, _JOINT = "<<", ">><<"


@dataclass(frozen=True)
class GermanPreprocessor:
    """Makes `in dem` of `im`, `ein <<em` of `einem`, and `Haus >><< Tür` of `Haus>><<tür`."""

    compounding: bool = True
    contracting: bool = True
    pronouns: bool = True

    def __call__(self, sentence: Sequence[str]) -> list[str]:
        return [part for token in sentence for part in self._split(token)]

    def _split(self, token: str) -> Sequence[str]:
        if self.contracting and token in _CONTRACTIONS:
            return _CONTRACTIONS[token]
        if self.pronouns and (pronoun := _PRONOUN.fullmatch(token)):
            return [pronoun[1], _ENDING + pronoun[2]]
        first, *later = token.split(_JOINT) if self.compounding else [token]
        return [first, *(part for word in later for part in (_JOINT, word.capitalize()))]


@dataclass(frozen=True)
class GermanPostprocessor:
    """Undoes `GermanPreprocessor`, contracting every pair that can be."""

    compounding: bool = True
    contracting: bool = True
    pronouns: bool = True

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [self._join(sentence) for sentence in sentences]

    def _join(self, sentence: Sequence[str]) -> list[str]:
        words: list[str] = []
        for previous, token in zip(["", *sentence], sentence, strict=False):
            if self.compounding and token == _JOINT:
                continue
            if not words:
                words.append(token)
            elif self.compounding and previous == _JOINT:
                words[-1] += token.lower()
            elif self.contracting and (words[-1], token) in _CONTRACTED:
                words[-1] = _CONTRACTED[words[-1], token]
            elif self.pronouns and token.startswith(_ENDING):
                words[-1] += token.removeprefix(_ENDING)
            else:
                words.append(token)
        return words
