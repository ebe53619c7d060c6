"""The F1 score of tagged spans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from monkeyrun.evaluators.evaluator import Evaluator, Sentences

_OPENING, _CONTINUING, _CLOSING = {"B", "S", "U"}, {"I", "E", "L"}, {"E", "L", "S", "U"}


class F1Evaluator(Evaluator):
    """The corpus's F1 of spans with exact bounds and type, as conlleval counts them: 0 to 1.

    Tags are `O`, `B` and `I`, or those of BIOES or BILOU, with or without a type as in `B-PER`.
    """

    def score_batch(self, hypotheses: Sentences, references: Sentences) -> float:
        found, wanted = (
            {(row, *span) for row, tags in enumerate(sentences) for span in _spans(tags)}
            for sentences in (hypotheses, references)
        )
        return 2 * len(found & wanted) / max(len(found) + len(wanted), 1)


def _spans(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Start, end and type. A tag that has no span of its type to continue opens one."""
    start, open_type = 0, None
    for index, tag in enumerate([*tags, "O"]):
        role, _, span_type = tag.partition("-")
        if open_type is not None and (role not in _CONTINUING or span_type != open_type):
            yield start, index, open_type
            open_type = None
        if open_type is None and role in _OPENING | _CONTINUING:
            start, open_type = index, span_type
        if role in _CLOSING:
            yield start, index + 1, span_type
            open_type = None


BIOF1Score = F1Evaluator("F1 measure")
