"""The dissimilarity of strings."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from monkeyrun.evaluators.evaluator import Evaluator, joined


class EditDistanceEvaluator(Evaluator):
    """One minus the mean `difflib` ratio of the sentences. For Levenshtein's distance, use WER."""

    higher_is_better = False

    def score_instance(self, hypothesis: Sequence[str], reference: Sequence[str]) -> float:
        found, wanted = joined([hypothesis, reference])
        return 1 - SequenceMatcher(None, found, wanted).ratio()


EditDistance = EditDistanceEvaluator("Edit distance")
