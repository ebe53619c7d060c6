"""Translation edit rate (Snover et al. 2006)."""

from monkeyrun.evaluators.evaluator import Evaluator, Sentences, joined


class TEREvaluator(Evaluator):
    """sacrebleu's corpus TER, case-sensitive: edits and shifts over the reference tokens."""

    higher_is_better = False

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        from sacrebleu.metrics.ter import TER as Metric

        metric = Metric(case_sensitive=True)
        return float(metric.corpus_score(joined(hypotheses), [joined(references)]).score) / 100


TER = TEREvaluator()
