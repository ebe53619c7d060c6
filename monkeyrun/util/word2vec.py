"""Word vectors in the text format of word2vec, fastText and GloVe."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.readers.string_vector_reader import parse_numbers
from monkeyrun.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_NUMERAL = re.compile(r"[-+]?\.?\d[\d.eE+-]*")


class Word2Vec:
    """Lines of a word and its numbers, after a header `count dimension` if there is one.

    `vocabulary` has the words in their order, and `embeddings` a row for each; that of a special
    token is zero unless the file lists it. The file is read on first use.
    """

    def __init__(self, path: str, encoding: str = "utf-8") -> None:
        self.path = path
        self._encoding = encoding

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._vectors)

    @property
    def embeddings(self) -> NDArray[np.float32]:
        zeros = np.zeros_like(next(iter(self._vectors.values())))
        return np.stack([self._vectors.get(word, zeros) for word in self.vocabulary.words])

    def vector(self, word: str) -> NDArray[np.float32] | None:
        """The word's vector, if the file has one."""
        if word not in self.vocabulary:
            return None
        return self._vectors.get(self.vocabulary.words[self.vocabulary.index(word)])

    @cached_property
    def _vectors(self) -> dict[str, NDArray[np.float32]]:
        vectors: dict[str, NDArray[np.float32]] = {}
        dimension, rows = self._rows()
        for number, fields in rows:
            try:
                vectors.setdefault(*_entry(fields, dimension))
            except UserError as error:
                error.where = Location(self.path, number)
                raise
        if not vectors:
            raise UserError("the file holds no vectors", where=Location(self.path))
        log.info("Read %d vectors of size %d from %s", len(vectors), dimension, self.path)
        return vectors

    def _rows(self) -> tuple[int, Iterator[tuple[int, list[str]]]]:
        """The size of a vector, and the fields of each line that has one."""
        lines = (
            line.replace("\t", " ").split(" ") for line in read_lines(self.path, self._encoding)
        )
        rows = ((n, list(filter(None, line))) for n, line in enumerate(lines, 1) if any(line))
        first = list(islice(rows, 2))
        top = first[0][1] if first else []
        # Two integers could also be a numeral with a vector of size 1, which the next line shows.
        two_integers = len(top) == 2 and all(map(str.isdecimal, top))
        if two_integers and (top[1] == "1" or len(first) == 1 or len(first[1][1]) > 2):
            return int(top[1]), chain(first[1:], rows)
        return len(top) - 1, chain(first, rows)


def _entry(fields: list[str], dimension: int) -> tuple[str, NDArray[np.float32]]:
    word = fields[: -dimension or None]  # a few of GloVe's words hold spaces
    if dimension < 1 or not word or (len(word) > 1 and _NUMERAL.fullmatch(word[-1])):
        raise UserError(
            f"expected a word and {dimension or 'its'} numbers, found {len(fields)} fields",
            "use the text format, with the fields parted by spaces",
        )
    return " ".join(word), parse_numbers(fields[-dimension:], np.float32)


def word2vec_vocabulary(w2v: Word2Vec) -> Vocabulary:
    """The words that have vectors, in the file's order."""
    return w2v.vocabulary


def get_word2vec_initializer(
    w2v: Word2Vec, vocabulary: Vocabulary | None = None
) -> Callable[[Any], None]:
    """Fills a table of embeddings (words, size) with the vectors.

    The table's words are the file's own, or else those of `vocabulary`. Then a word that the file
    lacks keeps its initial value.
    """

    def initialize(tensor: Any) -> None:
        if vocabulary is None:
            rows = dict(enumerate(w2v.embeddings))
        else:
            vectors = enumerate(map(w2v.vector, vocabulary.words))
            rows = {index: vector for index, vector in vectors if vector is not None}
        words = len(vocabulary or w2v.vocabulary)
        if not rows:
            raise UserError("no word of the vocabulary has a vector", where=Location(w2v.path))
        values = np.stack(list(rows.values()))
        if tuple(tensor.shape) != (words, values.shape[1]):
            raise UserError(
                f"{words} words with the vectors of {w2v.path} make a table of shape "
                f"{(words, values.shape[1])}, but the parameter has {tuple(tensor.shape)}",
                "give the part that embedding size, and the initializer the part's vocabulary",
            )
        tensor.detach()[list(rows)] = tensor.new_tensor(values)
        coverage = 100 * len(rows) / words
        log.info("%s covers %d of %d words (%.1f%%)", w2v.path, len(rows), words, coverage)

    return initialize
