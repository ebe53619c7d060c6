"""BLEU with sacrebleu's own options."""

from __future__ import annotations

from typing import Literal

from monkeyrun.evaluators.evaluator import Evaluator, Sentences, joined


class SacreBLEUEvaluator(Evaluator):
    """sacrebleu's corpus BLEU, from 0 to 100. `tokenize="13a"` is the standard for raw text."""

    def __init__(
        self,
        name: str,
        smooth_method: Literal["exp", "floor", "add-k", "none"] = "exp",
        smooth_value: float = 0.0,
        force: bool = False,
        lowercase: bool = False,
        tokenize: Literal["none", "13a", "intl", "zh", "char"] = "none",
        use_effective_order: bool = False,
    ) -> None:
        super().__init__(name)
        self.smooth_method = smooth_method
        self.smooth_value = smooth_value
        # Unless forced, sacrebleu warns of tokenized text, which is just what "none" is for.
        self.force = force or tokenize == "none"
        self.lowercase = lowercase
        self.tokenize = tokenize
        self.use_effective_order = use_effective_order

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        from sacrebleu.metrics.bleu import BLEU

        metric = BLEU(
            lowercase=self.lowercase,
            force=self.force,
            tokenize=self.tokenize,
            smooth_method=self.smooth_method,
            smooth_value=self.smooth_value,
            effective_order=self.use_effective_order,
        )
        return float(metric.corpus_score(joined(hypotheses), [joined(references)]).score)


SacreBLEU = SacreBLEUEvaluator("BLEU")
