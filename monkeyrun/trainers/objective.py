"""What a trainer minimises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from monkeyrun.decoders.head import Head, Loss
from monkeyrun.graph import Run


class Objective(ABC):
    """`weight` times the mean of a loss of `decoder`, over all that goes into an update."""

    def __init__(self, kind: str, decoder: Head, weight: float | None) -> None:
        self.name = f"{decoder.name}/{kind}"
        self.decoder = decoder
        self.weight = 1.0 if weight is None else weight

    @abstractmethod
    def loss(self, run: Run) -> Loss:
        """The batch's sum, and what it is to be divided by."""

    def terms(self) -> list[Objective]:
        """An objective that adds up losses with different divisors is several."""
        return [self]

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class CostObjective(Objective):
    """A decoder's own loss."""

    def __init__(self, decoder: Head, weight: float | None = None) -> None:
        super().__init__("cost", decoder, weight)

    def loss(self, run: Run) -> Loss:
        return self.decoder.loss(run)
