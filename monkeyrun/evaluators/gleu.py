"""Google's GLEU (Wu et al. 2016)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from monkeyrun.evaluators.bleu import NgramEvaluator
from monkeyrun.evaluators.evaluator import Sentences


class GLEUEvaluator(NgramEvaluator):
    """Matching n-grams of all orders up to `n`, over those of each pair's longer side: 0 to 1."""

    def __init__(self, n: int = 4, deduplicate: bool = False, name: str | None = None) -> None:
        super().__init__("GLEU", n, deduplicate, name)

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        matches = total = 0
        for pair in zip(self.prepared(hypotheses), references, strict=True):
            found, wanted = map(self._ngrams, pair)
            matches += (found & wanted).total()
            total += max(found.total(), wanted.total())
        return matches / max(total, 1)

    def _ngrams(self, tokens: Sequence[str]) -> Counter[tuple[str, ...]]:
        return Counter(
            tuple(tokens[start : start + order])
            for order in range(1, self.n + 1)
            for start in range(len(tokens) - order + 1)
        )
