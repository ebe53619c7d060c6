"""The mapping between tokens and indices, and the ways of making one."""

from __future__ import annotations

import base64
import hashlib
import json
import logging
import operator
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import Location, UserError, suggest
from monkeyrun.files import read_lines, write_text

log = logging.getLogger(__name__)

PAD, START, END, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")

_SAVED_HEADER = "Word\tWord counts"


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
        lines = [_SAVED_HEADER, *(f"{word}\t{counts[word]}" for word in vocabulary.words)]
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


def from_wordlist(
    path: str,
    encoding: str = "utf-8",
    contains_header: bool = True,
    contains_frequencies: bool = True,
) -> Vocabulary:
    """One word on each line, followed by a tab and its count if `contains_frequencies`."""
    lines = enumerate(read_lines(path, encoding), 1)
    header = next(lines, (1, ""))[1] if contains_header else ""
    if header.rpartition("\t")[2].strip().isdecimal() and not header.startswith(SPECIAL_TOKENS):
        log.warning("%s:1: %r is skipped as a header; see contains_header", path, header)
    entries: dict[str, str] = {}
    for number, line in lines:
        if line == " " and not contains_frequencies:
            entries.setdefault(line, "")
        elif line := line.rstrip(" \t"):
            word, tab, count = line.rpartition("\t") if "\t" in line else (line, "", "")
            if header != _SAVED_HEADER:  # our own files hold each token exactly
                word = word.strip() or word
                if not word or "\t" in word:
                    raise _bad_entry(line, contains_frequencies, Location(path, number))
            if bool(tab) != contains_frequencies:
                raise _bad_entry(line, contains_frequencies, Location(path, number))
            entries.setdefault(word, count)
    return _listed(path, entries, _counts(entries, path) if contains_frequencies else None)


def _bad_entry(line: str, contains_frequencies: bool, where: Location) -> UserError:
    expected = "a word, a tab and a count" if contains_frequencies else "a word without a tab"
    fix = f"mend the line, or set contains_frequencies={not contains_frequencies}"
    return UserError(f"expected {expected}, found {line[:60]!r}", fix, where=where)


def _counts(entries: Mapping[str, str], path: str) -> dict[str, int] | None:
    """The second column, unless it holds something else, such as SentencePiece's scores."""
    try:
        numbers = {word: float(numeral) for word, numeral in entries.items()}
    except ValueError as error:
        log.warning("%s: a count is no number, so check the header and columns: %s", path, error)
        return None
    if all(number >= 0 and number.is_integer() for number in numbers.values()):
        return {word: int(number) for word, number in numbers.items()}
    return None


def from_t2t_vocabulary(path: str, encoding: str = "utf-8") -> Vocabulary:
    """A Tensor2Tensor vocabulary: one entry, usually in quotes, on each line."""
    lines = filter(None, map(str.strip, read_lines(path, encoding)))
    words = (w[1:-1] if len(w) > 1 and w[0] == w[-1] and w[0] in "'\"" else w for w in lines)
    return _listed(path, [word for word in words if word != "<EOS>"])


def from_nematus_json(
    path: str, max_size: int | None = None, pad_to_max_size: bool = False
) -> Vocabulary:
    """A Nematus dictionary from words to numbers, of which 0 and 1 are its own special tokens.

    At most `max_size` words are kept. `pad_to_max_size` adds dummies up to `max_size` + 2 words.
    """
    if pad_to_max_size and max_size is None:
        raise UserError("there is no size to pad to", "set max_size", key="pad_to_max_size")
    numbers = _read_json(path)
    if not isinstance(numbers, dict) or not all(isinstance(n, int) for n in numbers.values()):
        raise UserError("expected a JSON object from words to integers", where=Location(path))
    words = [word for word in sorted(numbers, key=numbers.__getitem__) if numbers[word] > 1]
    words = words[:max_size]
    if pad_to_max_size and max_size is not None:
        words += [f"<pad_{number}>" for number in range(max_size + 2 - len(words))]
    return _listed(path, words)


def from_bpe(path: str, encoding: str = "utf-8") -> Vocabulary:
    """The subwords that occur in a file of byte-pair merges, with `@@` on all but final ones."""
    words = []
    for left, right in read_merges(path, encoding):
        right = right.removesuffix("</w>") if right.endswith("</w>") else right + "@@"
        words += [left + "@@", right, left + right]
    return _listed(path, words)


def read_merges(path: str, encoding: str = "utf-8") -> list[tuple[str, str]]:
    """The pairs of a file that subword-nmt learnt, the best first."""
    merges = []
    for number, line in enumerate(read_lines(path, encoding), 1):
        symbols = [symbol for symbol in line.replace("\t", " ").split(" ") if symbol]
        if not symbols or (number == 1 and line.startswith("#version")):
            continue
        if len(symbols) != 2:
            cause = f"expected two symbols to merge, found {line[:60]!r}"
            raise UserError(cause, "use a file made by subword-nmt", where=Location(path, number))
        merges.append((symbols[0], symbols[1]))
    if not merges:
        raise UserError("the file holds no merges", where=Location(path))
    return merges


def from_json(path: str) -> Vocabulary:
    """A vocabulary as monkeyrun stores it in an output directory."""
    state = _read_json(path)
    with suppress(KeyError, TypeError, ValueError):
        words, counts = state["words"], state["counts"]
        by_word = (
            None if counts is None else dict(zip(words, map(operator.index, counts), strict=True))
        )
        segmenter = base64.b64decode(state.get("segmenter", ""), validate=True)
        vocabulary = Vocabulary(words, by_word, state["unk_sample_prob"], segmenter)
        if vocabulary.words == words and all(isinstance(word, str) for word in words):
            return vocabulary
    raise UserError(
        "this is not a vocabulary that monkeyrun saved",
        "restore the file, or read a Nematus dictionary with from_nematus_json",
        where=Location(str(path)),
    )


def _read_json(path: str) -> Any:
    try:
        return json.loads("\n".join(read_lines(path)))
    except (json.JSONDecodeError, RecursionError) as error:
        where = Location(str(path), getattr(error, "lineno", None))
        raise UserError(f"this is not JSON: {error}", "restore the file", where=where) from None


def _listed(path: str, words: Iterable[str], counts: Mapping[str, int] | None = None) -> Vocabulary:
    vocabulary = Vocabulary(words, counts)
    if len(vocabulary) == len(SPECIAL_TOKENS):
        raise UserError("the file holds no words", "check the path", where=Location(path))
    return vocabulary
