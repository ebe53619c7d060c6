"""Ways to go between a batch and its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from monkeyrun.nn.packing import Packing


class Layout(Protocol):
    """How rows (tokens, size) lie in a batch (batch, time, size)."""

    def pack(self, padded: Tensor) -> Tensor: ...

    def unpack(self, rows: Tensor) -> Tensor: ...


class Ragged:
    """The real tokens of a padded batch.

    With `shortcuts`, packing what was just unpacked gives the same rows again. So two parts that
    work on rows exchange them, and their gradient, without a copy.
    """

    def __init__(self, packing: Packing, time: int, *, shortcuts: bool = False) -> None:
        self.packing = packing
        self.time = time
        self._shortcuts = shortcuts
        self._rows_of: dict[Tensor, Tensor] = {}

    def pack(self, padded: Tensor) -> Tensor:
        return self._rows_of[padded] if padded in self._rows_of else self.packing.pack(padded)

    def unpack(self, rows: Tensor) -> Tensor:
        padded = self.packing.unpack(rows, self.time)
        if self._shortcuts and padded.requires_grad:
            self._rows_of[padded] = rows
        return padded


@dataclass(frozen=True)
class Regular:
    """Equally many rows for each example, such as the hypotheses of a beam."""

    batch: int

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def unpack(self, rows: Tensor) -> Tensor:
        return torch.unflatten(rows, 0, (self.batch, -1))
