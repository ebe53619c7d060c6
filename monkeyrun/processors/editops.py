"""Post-editing as a script of operations on the source (Libovický et al. 2016)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from monkeyrun.errors import UserError, suggest

KEEP, DELETE = "<keep>", "<delete>"

Tokens = Sequence[str]


class Preprocess:
    """Dataset-level: the shortest script that makes the series `target_id` of `source_id`.

    A script holds `<keep>`, `<delete>` and the tokens to insert.
    """

    def __init__(self, source_id: str, target_id: str) -> None:
        self.input_series = source_id, target_id

    def __call__(self, series: Mapping[str, Callable[[], Iterator[Tokens]]]) -> Iterator[list[str]]:
        return map(_script, *(series[name]() for name in self.input_series))


class Postprocess:
    """For `postprocess` in `[main]`: runs the scripts of `edits_id` on the series `source_id`."""

    def __init__(self, source_id: str, edits_id: str) -> None:
        self.source_id = source_id
        self.edits_id = edits_id

    def __call__(
        self, inputs: Mapping[str, Iterable[Tokens]], outputs: Mapping[str, Iterable[Tokens]]
    ) -> list[list[str]]:
        sources = inputs if self.source_id in inputs else outputs
        if self.source_id not in sources:
            raise UserError(f"there is no series {self.source_id}", suggest(self.source_id, inputs))
        if self.edits_id not in outputs:
            raise UserError(f"no runner gives {self.edits_id}", suggest(self.edits_id, outputs))
        return list(map(_apply, sources[self.source_id], outputs[self.edits_id]))


def _script(source: Tokens, target: Tokens) -> list[str]:
    # costs[i][j] is that of making target[:j] of source[:i].
    costs = [list(range(len(target) + 1))]
    for i, old in enumerate(source, 1):
        above, row = costs[-1], [i]
        for j, new in enumerate(target):
            row.append(above[j] if old == new else 1 + min(above[j + 1], row[j]))
        costs.append(row)
    backwards, i, j = [], len(source), len(target)
    while i or j:
        if i and j and source[i - 1] == target[j - 1]:
            operation, i, j = KEEP, i - 1, j - 1
        elif i and costs[i][j] == costs[i - 1][j] + 1:
            operation, i = DELETE, i - 1
        else:
            operation, j = target[j - 1], j - 1
        backwards.append(operation)
    return backwards[::-1]


def _apply(source: Tokens, script: Tokens) -> list[str]:
    unread = iter(source)
    result: list[str] = []
    for operation in script:
        if operation == KEEP:
            result += islice(unread, 1)
        elif operation == DELETE:
            next(unread, None)
        else:
            result.append(operation)
    return [*result, *unread]
