"""A vocabulary of the words that occur in some data."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from monkeyrun.errors import UserError, suggest
from monkeyrun.files import read_lines, write_text
from monkeyrun.vocabulary.core import SPECIAL_TOKENS, Vocabulary
from monkeyrun.vocabulary.listed import SAVED_HEADER

log = logging.getLogger(__name__)


@runtime_checkable
class Corpus(Protocol):
    """What a vocabulary needs of a dataset."""

    @property
    def series(self) -> Collection[str]:
        """The names of the series."""

    def token_counts(self, series: str) -> Mapping[str, int]:
        """How often each token occurs, in the order of first occurrence."""


def from_dataset(
    datasets: Sequence[Corpus],
    series_ids: Sequence[str],
    max_size: int,
    save_file: str | None = None,
    overwrite: bool = False,
    min_freq: int | None = None,
    unk_sample_prob: float = 0.5,
) -> Vocabulary:
    """The most frequent tokens of the series, in the order in which they first occur.

    `max_size` includes the four special tokens. Of equally rare words, the first in code-point
    order goes first. `save_file` gets a list that `from_wordlist` reads.
    """
    if max_size <= len(SPECIAL_TOKENS):
        raise UserError("the special tokens alone take 4 places", "use 5 or more", key="max_size")
    counts = _count_tokens(datasets, series_ids)
    words = [w for w, n in counts.items() if n >= (min_freq or 0) and w not in SPECIAL_TOKENS]
    if (excess := len(SPECIAL_TOKENS) + len(words) - max_size) > 0:
        rarest = set(sorted(words, key=lambda word: (counts[word], word))[:excess])
        words = [word for word in words if word not in rarest]
    vocabulary = Vocabulary(words, counts, unk_sample_prob)
    if save_file is not None:
        lines = [SAVED_HEADER, *(f"{word}\t{counts[word]}" for word in vocabulary.words)]
        if overwrite or not Path(save_file).is_file():
            write_text(save_file, "\n".join(lines) + "\n")
        elif list(read_lines(save_file)) != lines:
            raise UserError(
                f"{save_file} exists and holds another vocabulary",
                "set overwrite=True, or name another file",
                key="save_file",
            )
    return vocabulary


def _count_tokens(datasets: Sequence[Corpus], series_ids: Sequence[str]) -> Counter[str]:
    present = {name for dataset in datasets for name in dataset.series}
    absent = [name for name in series_ids if name not in present]
    if len(absent) == len(series_ids):
        fix = suggest(absent[0], present) if absent else "name a series"
        raise UserError(f"no dataset has any of the series {absent}", fix, key="series_ids")
    for name in absent:
        log.warning("A vocabulary names the series %s, which none of its datasets has", name)
    counts: Counter[str] = Counter()
    for dataset in datasets:
        for name in series_ids:
            if name in dataset.series:
                counts.update(dataset.token_counts(name))
    return counts
