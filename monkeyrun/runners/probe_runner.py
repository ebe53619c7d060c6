"""Accuracy and selectivity by layer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import torch

from monkeyrun.dataset import Dataset
from monkeyrun.decoders.head import Loss, Members
from monkeyrun.decoders.probes import LayerProbes
from monkeyrun.decoders.sequence_labeler import SequenceLabeler
from monkeyrun.errors import UserError
from monkeyrun.graph import Run
from monkeyrun.runners.base_runner import Runner
from monkeyrun.vocabulary import SPECIAL_TOKENS, Vocabulary

_ANY_WORD = ""


def most_frequent_tags(dataset: Dataset, words_id: str, tags_id: str) -> Vocabulary:
    """Each word's most frequent tag, and for unknown words that of all: a `baseline`.

    It has the form of a vocabulary, of word, tab and tag, so that the run stores it.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for words, tags in zip(dataset.items(words_id), dataset.items(tags_id), strict=False):
        counts[_ANY_WORD].update(tags)
        for word, tag in zip(words, tags, strict=False):
            counts[word][tag] += 1
    return Vocabulary(f"{word}\t{own.most_common(1)[0][0]}" for word, own in counts.items() if own)


class ProbeRunner(Runner[LayerProbes]):
    """Scores each layer's probe, and gives the labels of the last one's.

    Its scores are `layerN`, `layerN_control` and their difference `layerN_selectivity` (Hewitt and
    Liang 2019), and the layers' mean `accuracy`. `baseline` is the accuracy of `most_frequent_tags`
    on the series `words_id`. Training ends with a table and a plot of them.
    """

    maximizes_loss = True
    supports_ensembles = False

    def __init__(
        self,
        output_series: str,
        decoder: LayerProbes,
        baseline: Vocabulary | None = None,
        words_id: str | None = None,
    ) -> None:
        super().__init__(output_series, decoder)
        if (baseline is None) != (words_id is None):
            raise UserError("baseline and words_id need each other")
        self._words_id = words_id
        entries = baseline.words[len(SPECIAL_TOKENS) :] if baseline else []
        self._tag_of = {word: tag for word, _, tag in (e.rpartition("\t") for e in entries)}
        if (baseline and _ANY_WORD not in self._tag_of) or any("\t" not in e for e in entries):
            fix = "make it with runners.probe_runner.most_frequent_tags"
            raise UserError("baseline is no table of tags", fix, key="baseline")
        endings = ["", "_control", "_selectivity"] if decoder.controls else [""]
        layers = (f"layer{n}{ending}" for n in range(len(decoder.probes)) for ending in endings)
        self.loss_names = ("accuracy", *layers, *["baseline"] * (baseline is not None))

    def outputs(self, members: Members[LayerProbes]) -> list[list[str]]:
        return _labels(self.part.probes[-1], members[0][1])

    def losses(self, members: Members[LayerProbes]) -> Sequence[Loss]:
        run = members[0][1]
        tags = run.batch[self.part.data_id]
        probes, controls = (
            [_hits(_labels(own, run), run.batch[own.data_id]) for own in labelers]
            for labelers in (self.part.probes, self.part.controls)
        )
        totals = [sum(probes) / len(probes)]
        for probe, control in zip_longest(probes, controls):
            totals += [probe] if control is None else [probe, control, probe - control]
        if self._words_id is not None:
            usual, words = self._tag_of[_ANY_WORD], run.batch[self._words_id]
            totals.append(_hits([[self._tag_of.get(w, usual) for w in own] for own in words], tags))
        size = sum(map(len, tags))
        return [Loss(torch.tensor(total, dtype=torch.float64), size) for total in totals]


def _labels(labeler: SequenceLabeler, run: Run) -> list[list[str]]:
    words = labeler.vocabulary.words
    return [[words[index] for index in row] for row in labeler.predict([(labeler, run)])]


def _hits(labels: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> int:
    rows = zip(labels, references, strict=True)
    return sum(own == wanted for row in rows for own, wanted in zip(*row, strict=False))
