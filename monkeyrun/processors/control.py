"""Control tasks (Hewitt and Liang 2019), which show how much a probe can merely memorise."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from monkeyrun.errors import UserError


@dataclass(frozen=True)
class ControlTask:
    """Gives each word type one of `labels` labels, `"0"` and up, at random but for good."""

    labels: int
    seed: int = 0

    def __post_init__(self) -> None:
        if self.labels < 1:
            raise UserError(f"there are {self.labels} labels", "use 1 or more", key="labels")

    def __call__(self, sentence: Sequence[str]) -> list[str]:
        # A hash gives a word the same label in every dataset and process, with nothing to store.
        digests = (hashlib.sha256(f"{self.seed} {word}".encode()).digest() for word in sentence)
        return [str(int.from_bytes(digest) % self.labels) for digest in digests]
