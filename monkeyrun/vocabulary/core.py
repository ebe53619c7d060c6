"""The mapping between tokens and indices."""

from __future__ import annotations

import base64
import hashlib
import json
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError

PAD, START, END, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")


class Vocabulary:
    """Numbers `<pad>`, `<s>`, `</s>` and `<unk>` from 0 to 3, and then the words in their order.

    A repeated word or special token keeps its first index. `counts` tells how often each word was
    seen, and `unk_sample_prob` how often training replaces an input word seen once by `<unk>`.
    Subwords that were learnt come with the `segmenter` that splits text into them.
    """

    def __init__(
        self,
        words: Iterable[str],
        counts: Mapping[str, int] | None = None,
        unk_sample_prob: float = 0.0,
        segmenter: bytes = b"",
    ) -> None:
        if not 0 <= unk_sample_prob <= 1:
            raise UserError(
                f"{unk_sample_prob} is not a probability", "use 0 to 1", key="unk_sample_prob"
            )
        self.words = list(dict.fromkeys([*SPECIAL_TOKENS, *words]))
        self.counts = None if counts is None else [counts.get(word, 0) for word in self.words]
        self.unk_sample_prob = unk_sample_prob
        self.segmenter = segmenter
        self._indices = {word: index for index, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return self.index(word) != UNK or word == SPECIAL_TOKENS[UNK]

    def index(self, word: str) -> int:
        """The index of the word, else of the same word in another Unicode form, else `UNK`."""
        index = self._indices.get(word)
        if index is None:
            return self._composed_indices.get(unicodedata.normalize("NFC", word), UNK)
        return index

    @cached_property
    def _composed_indices(self) -> dict[str, int]:
        # Normalising the words themselves could merge two, and so shift a trained model's rows.
        return {unicodedata.normalize("NFC", w): i for w, i in reversed(self._indices.items())}

    def decode(self, indices: Iterable[int]) -> list[str]:
        """The tokens before the first `</s>`."""
        return [self.words[index] for index in takewhile(lambda index: index != END, indices)]

    def frequency_order(self) -> NDArray[np.int64]:
        """All indices, the most frequent target first: `</s>`, the words, the other specials."""
        words = np.arange(len(SPECIAL_TOKENS), len(self), dtype=np.int64)
        if self.counts is not None:
            words = words[np.argsort(-np.array(self.counts)[words], kind="stable")]
        return np.concatenate([[END], words, [UNK, START, PAD]])

    @cached_property
    def singletons(self) -> NDArray[np.bool_]:
        """For each index, whether it is a word that was seen exactly once."""
        once = np.array(self.counts or [0] * len(self)) == 1
        once[: len(SPECIAL_TOKENS)] = False
        return np.asarray(once)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the words in their order."""
        return hashlib.sha256(json.dumps(self.words).encode()).hexdigest()

    def to_json(self) -> str:
        """The file that `from_json` reads."""
        state = {
            "words": self.words,
            "counts": self.counts,
            "unk_sample_prob": self.unk_sample_prob,
            "segmenter": base64.b64encode(self.segmenter).decode(),
        }
        return json.dumps(state, ensure_ascii=False) + "\n"
