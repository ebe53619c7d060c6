"""Byte-pair encoding (Sennrich et al. 2016), with merges that were learnt before."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from monkeyrun.files import Asset, read_lines
from monkeyrun.processors.helpers import split_at_spaces
from monkeyrun.vocabulary.listed import read_merges

log = logging.getLogger(__name__)

_END_OF_WORD = "</w>"
_CACHED_WORDS = 2**16


class BPEPreprocessor:
    """Splits words as subword-nmt 0.1 does, and adds `separator` to all pieces but the last."""

    def __init__(self, merge_file: Asset, separator: str = "@@", encoding: str = "utf-8") -> None:
        merges = list(enumerate(read_merges(merge_file, encoding)))
        self._ranks = {pair: rank for rank, pair in reversed(merges)}
        self._separator = separator
        self._pieces = lru_cache(_CACHED_WORDS)(self._segment)
        if next(read_lines(merge_file, encoding)).startswith("#version: 0.2"):
            log.warning(
                "%s is applied by the rules of subword-nmt 0.1, as in Neural Monkey, "
                "so the ends of words are split otherwise than by subword-nmt 0.2",
                merge_file,
            )

    def __call__(self, sentence: Sequence[str]) -> list[str]:
        return [piece for word in sentence for piece in self._pieces(word)]

    def _segment(self, word: str) -> list[str]:
        symbols = [*word, _END_OF_WORD]
        while pairs := self._ranks.keys() & pairwise(symbols):
            symbols = _merge(symbols, min(pairs, key=self._ranks.__getitem__))
        *pieces, last = symbols
        if last := last.removesuffix(_END_OF_WORD):
            pieces.append(last)
        return [piece + self._separator for piece in pieces[:-1]] + pieces[-1:]


def _merge(symbols: list[str], pair: tuple[str, str]) -> list[str]:
    merged: list[str] = []
    for symbol in symbols:
        if merged and (merged[-1], symbol) == pair:
            merged[-1] += symbol
        else:
            merged.append(symbol)
    return merged


class BPEPostprocessor:
    """Glues each piece that ends in `separator` to the next."""

    def __init__(self, separator: str = "@@") -> None:
        self._joint = separator + " "

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        return [split_at_spaces(" ".join(pieces).replace(self._joint, "")) for pieces in sentences]
