"""Where scores go: the log, `metrics.jsonl` and TensorBoard."""

from __future__ import annotations

import json
import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monkeyrun.training.board import Board

log = logging.getLogger(__name__)


class Moment(NamedTuple):
    """When a report was made."""

    step: int
    epoch: int
    tokens: int
    seconds: float


class Reporter:
    """Appends to a directory's records. `state` says how far a resumed run had written them."""

    def __init__(self, directory: Path, state: Mapping[str, int] | None = None) -> None:
        self._directory = directory
        metrics = directory / "metrics.jsonl"
        for path in self._records() if state is not None else ():
            if state and path.name in state:
                os.truncate(path, min(state[path.name], path.stat().st_size))
            else:
                path.unlink()
        self._metrics = metrics.open("a", encoding="utf-8")
        self.board = Board(directory)

    def _records(self) -> list[Path]:
        patterns = ("metrics.jsonl", "events.out.tfevents.*")
        return [p for pattern in patterns for p in self._directory.glob(pattern) if p.is_file()]

    def report(
        self,
        kind: str,
        moment: Moment,
        scores: Mapping[str, float],
        dataset: str = "",
        tag: str = "",
    ) -> None:
        """`kind` is train, val or test, and is TensorBoard's prefix too, unless `tag` is given."""
        row = {"kind": kind, **moment._asdict(), **({"dataset": dataset} if dataset else {})}
        self._metrics.write(json.dumps(row | for_json(scores), ensure_ascii=False) + "\n")
        self._metrics.flush()
        self.board.scalars(tag or kind, scores, moment.step)
        title = f"{kind} {dataset}".strip()
        log.info("step %d, epoch %d, %s: %s", moment.step, moment.epoch, title, describe(scores))

    def state_dict(self) -> dict[str, int]:
        """Each file's length, all of which is on the disk."""
        for file in (self._metrics, self.board.file):
            if Path(file.name).is_file():
                os.fsync(file.fileno())
        return {path.name: path.stat().st_size for path in self._records()}

    def close(self) -> None:
        self._metrics.close()
        self.board.file.close()


def for_json(scores: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN."""
    return {key: value if math.isfinite(value) else None for key, value in scores.items()}


def describe(scores: Mapping[str, float]) -> str:
    numbers = {k: f"{v:,.0f}" if 1e4 <= abs(v) < 1e12 else f"{v:.4g}" for k, v in scores.items()}
    return "  ".join(f"{key} {number}" for key, number in numbers.items()) or "no scores"


def preview(columns: Mapping[str, Sequence[Any]]) -> str:
    """Some examples, with a line for each series."""
    width = max(map(len, columns), default=0)
    return "\n\n".join(
        "\n".join(
            f"{name:>{width}}  {_shown(item)}" for name, item in zip(columns, row, strict=True)
        )
        for row in zip(*columns.values(), strict=False)
    )


def _shown(item: Any) -> str:
    if isinstance(item, np.ndarray):
        return f"(an array of shape {item.shape})"
    if isinstance(item, dict):
        return f"(arrays {', '.join(item)})"
    if isinstance(item, list | tuple):
        return " ".join(map(_shown, item[:200]))
    return f"{item:.3g}" if isinstance(item, float) else str(item)
