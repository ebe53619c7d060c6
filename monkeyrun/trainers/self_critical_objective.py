"""Learning from the difference between two of the decoder's own outputs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

import torch

from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Loss
from monkeyrun.graph import Run
from monkeyrun.nn.layers import length_mask
from monkeyrun.trainers.objective import Objective
from monkeyrun.vocabulary import END

Indices = Sequence[int]


class SelfCriticalObjective(Objective):
    """Makes the greedy output more probable by as much as it beats the teacher-forced best tokens.

    `reward_function` compares a hypothesis with a reference, as `sentence_bleu` and `sentence_gleu`
    of this module do.
    """

    decoder: AutoregressiveDecoder

    def __init__(
        self,
        decoder: AutoregressiveDecoder,
        reward_function: Callable[[Indices, Indices], float],
        weight: float | None = None,
    ) -> None:
        super().__init__("self_critical", decoder, weight)
        self.reward_function = reward_function

    def loss(self, run: Run) -> Loss:
        decoder = self.decoder
        rollout = decoder.greedy([(decoder, run)])
        indices, lengths, _ = decoder.targets(run)
        references = _words(indices.tolist(), lengths.tolist())
        forced = _words(decoder.train_logits(run).argmax(-1).tolist(), lengths.tolist())
        greedy = _words(rollout.tokens.tolist(), rollout.lengths.tolist())
        advantages = [
            self.reward_function(own, reference) - self.reward_function(baseline, reference)
            for own, baseline, reference in zip(greedy, forced, references, strict=True)
        ]
        words = torch.tensor([len(row) for row in greedy])
        with run.computing(decoder, self.name):
            xents = decoder.xents_of(decoder.force(run, rollout.tokens, rollout.lengths))
        xents = xents * length_mask(words, xents.shape[1], run.device)
        total = xents.sum(1) @ xents.new_tensor(advantages)
        return Loss(total, int(words.sum()), decoder.target_count(run))


def _words(rows: list[list[int]], lengths: list[int]) -> list[list[int]]:
    return [list(takewhile(END.__ne__, row[:n])) for row, n in zip(rows, lengths, strict=True)]


def _ngrams(tokens: Indices, n: int) -> Counter[tuple[int, ...]]:
    return Counter(tuple(tokens[i : i + n]) for i in range(len(tokens) - n + 1))


def _overlaps(hypothesis: Indices, reference: Indices) -> list[tuple[int, int, int]]:
    """For n from 1 to 4: the matching n-grams, the hypothesis' and the reference's."""
    pairs = ((_ngrams(hypothesis, n), _ngrams(reference, n)) for n in range(1, 5))
    return [((own & wanted).total(), own.total(), wanted.total()) for own, wanted in pairs]


def sentence_bleu(hypothesis: Indices, reference: Indices) -> float:
    """BLEU from 0 to 1, with one added to the counts for n > 1. Name it without a section."""
    if not hypothesis:
        return 0.0
    overlaps = enumerate(_overlaps(hypothesis, reference))
    precision = math.prod((hits + (n > 0)) / (total + (n > 0)) for n, (hits, total, _) in overlaps)
    return min(1, math.exp(1 - len(reference) / len(hypothesis))) * math.pow(precision, 0.25)


def sentence_gleu(hypothesis: Indices, reference: Indices) -> float:
    """The lower of n-gram precision and recall. Name it without a section."""
    hits, own, wanted = (
        sum(column) for column in zip(*_overlaps(hypothesis, reference), strict=True)
    )
    return float(hits / max(own, wanted, 1))
