"""BLEU (Papineni et al. 2002) of text that is tokenized already."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, zip_longest

from monkeyrun.errors import UserError
from monkeyrun.evaluators.evaluator import Evaluator, Sentences, joined


class NgramEvaluator(Evaluator):
    """What BLEU and GLEU share: the order `n`, and the option to `deduplicate` hypotheses."""

    def __init__(self, metric: str, n: int, deduplicate: bool, name: str | None) -> None:
        if n < 1:
            raise UserError(f"the n-gram order is {n}", "use 1 or more", key="n")
        super().__init__(name or f"{metric}-{n}{'-dedup' if deduplicate else ''}")
        self.n = n
        self.deduplicate = deduplicate

    def prepared(self, hypotheses: Sentences) -> Sentences:
        """The hypotheses as they are scored."""
        if not self.deduplicate:
            return hypotheses
        return [[token for token, _ in groupby(tokens)] for tokens in hypotheses]


class BLEUEvaluator(NgramEvaluator):
    """sacrebleu's corpus BLEU up to order `n`, from 0 to 100, without further tokenization.

    `deduplicate` collapses runs of a token in the hypotheses. Several references share a line,
    parted by the token `multiple_references_separator`.
    """

    def __init__(
        self,
        n: int = 4,
        deduplicate: bool = False,
        name: str | None = None,
        multiple_references_separator: str | None = None,
    ) -> None:
        super().__init__("BLEU", n, deduplicate, name)
        self.separator = multiple_references_separator

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        from sacrebleu.metrics.bleu import BLEU as Metric

        metric = Metric(tokenize="none", force=True, max_ngram_order=self.n)
        streams = list(zip_longest(*map(self._alternatives, references)))
        return float(metric.corpus_score(joined(self.prepared(hypotheses)), streams).score)

    def _alternatives(self, tokens: Sequence[str]) -> list[str]:
        if self.separator is None:
            return joined([tokens])
        runs = groupby(tokens, lambda token: token == self.separator)
        return joined(list(run) for is_separator, run in runs if not is_separator) or [""]


BLEU1 = BLEUEvaluator(n=1)
BLEU4 = BLEUEvaluator(n=4)
BLEU = BLEU4
