"""Word error rate."""

from monkeyrun.evaluators.evaluator import Evaluator, Sentences


class WEREvaluator(Evaluator):
    """The corpus's token insertions, deletions and substitutions over its reference tokens."""

    higher_is_better = False

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        from rapidfuzz.distance import Levenshtein

        errors = sum(map(Levenshtein.distance, hypotheses, references))
        tokens = sum(map(len, references))
        return errors / tokens if tokens else float(errors > 0)


WER = WEREvaluator()
