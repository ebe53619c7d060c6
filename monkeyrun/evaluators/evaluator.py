"""The base classes of evaluators."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from monkeyrun.errors import UserError

Sentences = Sequence[Sequence[str]]


class Evaluator:
    """Scores all hypotheses of a dataset against its references: here, the share of exact matches.

    A subclass overrides `score_instance` for a mean over examples, or else `score_batch`. Its name
    is by default that of the class, without `Evaluator`.
    """

    higher_is_better = True

    def __init__(self, name: str | None = None) -> None:
        self.name = name or type(self).__name__.removesuffix("Evaluator") or "Evaluator"

    def __call__(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        if len(hypotheses) != len(references):
            raise UserError(
                f"{self.name} got {len(hypotheses)} hypotheses for {len(references)} references",
                "check that no postprocessor adds or drops examples",
            )
        return float(self.score_batch(hypotheses, references)) if len(hypotheses) else 0.0

    def score_batch(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        """The score of equally many hypotheses and references, at least one of each."""
        return mean(map(self.score_instance, hypotheses, references))

    def score_instance(self, hypothesis: Any, reference: Any) -> float:
        """The score of one example."""
        if isinstance(hypothesis, Iterable) and isinstance(reference, Iterable):
            return float(list(hypothesis) == list(reference))
        return float(hypothesis == reference)


class SequenceEvaluator(Evaluator):
    """The mean of `score_token` over the reference tokens that are not `mask_symbol`.

    A token that the hypothesis does not reach scores 0.
    """

    def __init__(self, name: str | None = None, mask_symbol: str | float | None = None) -> None:
        super().__init__(name)
        self.mask_symbol = mask_symbol

    def score_batch(self, hypotheses: Sequence[Any], references: Sequence[Any]) -> float:
        return mean(
            self.score_token(hypothesis[index], token) if index < len(hypothesis) else 0.0
            for hypothesis, reference in zip(hypotheses, references, strict=True)
            for index, token in enumerate(reference)
            if token != self.mask_symbol
        )

    def score_token(self, hypothesis: Any, reference: Any) -> float:
        """The score of one position."""
        return float(hypothesis == reference)


def mean(scores: Iterable[float]) -> float:
    """The mean, or 0 of nothing."""
    values = list(scores)
    return sum(values) / len(values) if values else 0.0


def joined(sentences: Iterable[Sequence[str]]) -> list[str]:
    """Each sentence as one string, for libraries that split it at spaces again."""
    return [tokens if isinstance(tokens, str) else " ".join(tokens) for tokens in sentences]
