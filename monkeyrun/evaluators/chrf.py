"""The character n-gram F-score (Popović 2015)."""

from __future__ import annotations

from collections.abc import Sequence

from monkeyrun.errors import UserError
from monkeyrun.evaluators.evaluator import Evaluator, Sentences, joined


class ChrFEvaluator(Evaluator):
    """sacrebleu's corpus chrF up to order `n`, from 0 to 1, without spaces or `ignored_symbols`."""

    def __init__(
        self,
        n: int = 6,
        beta: float = 1.0,
        ignored_symbols: Sequence[str] | None = None,
        name: str | None = None,
    ) -> None:
        if n < 1:
            raise UserError(f"the n-gram order is {n}", "use 1 or more", key="n")
        super().__init__(name or f"ChrF-{beta}")
        self.n = n
        self.beta = beta
        self.ignored_symbols = ignored_symbols or ()

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        from sacrebleu.metrics.chrf import CHRF

        metric = CHRF(char_order=self.n, beta=self.beta)  # type: ignore[arg-type]
        score = metric.corpus_score(self._text(hypotheses), [self._text(references)]).score
        return float(score) / 100

    def _text(self, sentences: Sentences) -> list[str]:
        lines = joined(sentences)
        for symbol in self.ignored_symbols:
            lines = [line.replace(symbol, "") for line in lines]
        return lines


ChrF3 = ChrFEvaluator(beta=3.0, name="ChrF-3")
