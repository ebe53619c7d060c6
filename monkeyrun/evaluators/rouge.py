"""ROUGE (Lin 2004)."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Literal

from monkeyrun.errors import import_extra
from monkeyrun.evaluators.evaluator import Evaluator, Sentences, joined, mean


class RougeEvaluator(Evaluator):
    """The mean F-score of rouge-score, from 0 to 1, on the tokens as they are."""

    def __init__(self, rouge_type: Literal["1", "2", "L", "l"], name: str = "ROUGE") -> None:
        super().__init__(name)
        self.metric = f"rouge{rouge_type.upper()}"

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        # The package's own tokenizer would drop every character that is not ASCII.
        scorer = import_extra("rouge_score.rouge_scorer", "rouge").RougeScorer(
            [self.metric], tokenizer=SimpleNamespace(tokenize=str.split)
        )
        scores = map(scorer.score, joined(references), joined(hypotheses))
        return mean(score[self.metric].fmeasure for score in scores)


ROUGE_1 = RougeEvaluator("1", "ROUGE-1")
ROUGE_2 = RougeEvaluator("2", "ROUGE-2")
ROUGE_L = RougeEvaluator("L", "ROUGE-L")
