"""The checkpoints with the best validation scores."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import NamedTuple

from monkeyrun.files import write_text
from monkeyrun.graph import Model
from monkeyrun.training import tensor_file
from monkeyrun.training.weights import save_weights, weights_path

log = logging.getLogger(__name__)


class Kept(NamedTuple):
    prefix: Path
    score: float
    step: int


class BestCheckpoints:
    """Keeps the best `count` checkpoints of a directory.

    Each file's header has its score, and there is no other record. So whenever a run is killed, the
    one that resumes it knows what the files hold, even if they are newer than its own state.
    """

    def __init__(self, directory: Path, count: int, lower_is_better: bool) -> None:
        names = [f"variables.data.{i}" for i in range(count)] if count > 1 else ["variables.data"]
        self._prefixes = [directory / name for name in names]
        self._pointer = directory / "variables.data.best"
        self._sign = -1 if lower_is_better else 1
        self._kept = [kept for prefix in self._prefixes if (kept := _read(prefix))]
        self._point_to_best()

    @property
    def best(self) -> Kept | None:
        return max(self._kept, key=self._merit, default=None)

    def offer(self, model: Model, score: float, step: int) -> None:
        """Saves the model if there is room, or in place of the worst one if it is better."""
        taken = [kept.prefix for kept in self._kept]
        free = next((prefix for prefix in self._prefixes if prefix not in taken), None)
        again = next((kept.prefix for kept in self._kept if kept.step == step), None)
        worst = min(self._kept, key=self._merit, default=None)
        beaten = worst.prefix if worst and self._sign * (score - worst.score) > 0 else None
        prefix = again or free or beaten
        if prefix is not None and math.isfinite(score):
            save_weights(model, prefix, score=score, step=step)
            others = [kept for kept in self._kept if kept.prefix != prefix]
            self._kept = [*others, Kept(prefix, score, step)]
            self._point_to_best()

    def _merit(self, kept: Kept) -> tuple[float, int]:
        return self._sign * kept.score, -kept.step

    def _point_to_best(self) -> None:
        if best := self.best:
            write_text(self._pointer, best.prefix.name)
        else:
            self._pointer.unlink(missing_ok=True)


def _read(prefix: Path) -> Kept | None:
    """A file that is absent or damaged leaves its place free."""
    path = weights_path(prefix)
    if not path.is_file():
        return None
    try:
        _, header = tensor_file.read(path)
    except tensor_file.DamagedFileError as error:
        log.warning("%s: %s. The run goes on without this checkpoint", path, error.cause)
        path.replace(path.with_suffix(".damaged"))
        return None
    return Kept(prefix, header["score"], header["step"]) if "score" in header else None
