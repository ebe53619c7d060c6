"""Vocabularies from files: lists of words in several formats, and those that runs store."""

from __future__ import annotations

import base64
import json
import logging
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.vocabulary.core import SPECIAL_TOKENS, Vocabulary

log = logging.getLogger(__name__)

SAVED_HEADER = "Word\tWord counts"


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
            if header != SAVED_HEADER:  # our own files hold each token exactly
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
