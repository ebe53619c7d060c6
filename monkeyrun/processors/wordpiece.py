"""Tensor2Tensor's subwords, in which `_` ends a token."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Sequence

from monkeyrun.errors import UserError
from monkeyrun.vocabulary import SPECIAL_TOKENS, Vocabulary

_ESCAPE = re.compile(r"\\u|\\\\|\\([0-9]+);")
_SURROGATES = range(0xD800, 0xE000)
_UNDEFINED = "\u3013"


def get_wordpiece_preprocessor(vocabulary: Vocabulary) -> Callable[[Sequence[str]], list[str]]:
    """Splits each token greedily into the longest entries, escaping the characters none has."""
    entries = set(vocabulary.words) - set(SPECIAL_TOKENS)
    alphabet = set("".join(entries)) - {"\n"}
    longest = max(map(len, entries), default=0)

    def pieces(token: str) -> Iterator[str]:
        rest = token.replace("\\", "\\\\").replace("_", "\\u")
        rest = "".join(c if c in alphabet else f"\\{ord(c)};" for c in rest) + "_"
        while rest:
            prefixes = (rest[:length] for length in range(min(longest, len(rest)), 0, -1))
            if not (piece := next(filter(entries.__contains__, prefixes), "")):
                raise UserError(
                    f"{token!r} cannot be split into wordpieces: none is {rest[0]!r}",
                    "add each single character to the vocabulary, also those of \\_u;0123456789",
                )
            yield piece
            rest = rest[len(piece) :]

    return lambda sentence: [piece for token in sentence for piece in pieces(token)]


def wordpiece_decode_batch(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    """Joins wordpieces into tokens, and undoes the escapes."""
    return [
        [_ESCAPE.sub(_unescape, token) for token in "".join(pieces).split("_") if token]
        for pieces in sentences
    ]


def _unescape(escape: re.Match[str]) -> str:
    if escape[1] is None:
        return "_" if escape[0] == "\\u" else "\\"
    code = int(escape[1][:8])  # eight digits are out of range already
    return chr(code) if code <= sys.maxunicode and code not in _SURROGATES else _UNDEFINED


WordpiecePreprocessor = get_wordpiece_preprocessor
WordpiecePostprocessor = wordpiece_decode_batch
