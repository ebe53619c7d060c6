"""Small processors that are used as they are, and a way to chain any."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any


def preprocess_char_based(sentence: Sequence[str]) -> list[str]:
    """The characters of the sentence, with a space between its words."""
    return list(" ".join(sentence))


def postprocess_char_based(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    """Joins characters into words."""
    return [split_at_spaces("".join(characters)) for characters in sentences]


def lowercase(sentence: Sequence[str]) -> list[str]:
    """Each token in lower case."""
    return [token.lower() for token in sentence]


def untruecase(sentences: Sequence[Sequence[str]]) -> list[list[str]]:
    """Gives the first token of each sentence a capital initial, and the rest of it lower case."""
    return [[tokens[0].capitalize(), *tokens[1:]] if tokens else [] for tokens in sentences]


def preprocess_add_noise(sentence: Sequence[str], seed: int = 0) -> list[str]:
    """Swaps random neighbours, half as many times as there are tokens.

    The noise depends only on the sentence and the seed, so a resumed run sees the same.
    """
    tokens = list(sentence)
    generator = random.Random(repr((seed, tokens)))
    for _ in range(len(tokens) // 2):
        left = generator.randrange(len(tokens) - 1)
        tokens[left], tokens[left + 1] = tokens[left + 1], tokens[left]
    return tokens


def pipeline(processors: Sequence[Callable[[Any], Any]]) -> Callable[[Any], Any]:
    """Applies the processors from left to right."""
    return lambda data: reduce(lambda result, process: process(result), processors, data)


def split_at_spaces(text: str) -> list[str]:
    """The words of a text, of which an empty one has none. A no-break space parts no words."""
    return [word for word in text.split(" ") if word]
