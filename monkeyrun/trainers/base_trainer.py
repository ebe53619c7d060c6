"""What the loop asks of a trainer, and what it gives it to work with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from monkeyrun.dataset import Batch, BatchingScheme, Dataset
from monkeyrun.graph import Model, Part, Plan
from monkeyrun.graph.part import OptimizerFactory
from monkeyrun.trainers.group import Group
from monkeyrun.trainers.objective import Objective
from monkeyrun.trainers.optimizers import Optimizer


class Tally:
    """The losses since the last report, and the tokens since the start, of all processes.

    Sums stay on their device until they are read.
    """

    def __init__(self) -> None:
        self.tokens = 0
        self._sums: dict[str, tuple[Tensor | float, int, float]] = {}

    def add(self, objective: Objective, total: Tensor, size: int) -> None:
        old_total, old_size, _ = self._sums.get(objective.name, (0.0, 0, 0.0))
        self._sums[objective.name] = old_total + total.double(), old_size + size, objective.weight

    def means(self) -> dict[str, float]:
        """Each objective's mean, and their weighted sum as `loss`."""
        means = {name: float(total) / size for name, (total, size, _) in self._sums.items() if size}
        loss = sum(mean * self._sums[name][2] for name, mean in means.items())
        return {"loss": loss, **means} if means else {}

    def clear(self) -> None:
        self._sums = {}

    def state_dict(self) -> dict[str, Any]:
        sums = {name: [float(total), *rest] for name, (total, *rest) in self._sums.items()}
        return {"tokens": self.tokens, "sums": sums}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tokens = state["tokens"]
        self._sums = {name: tuple(own) for name, own in state["sums"].items()}


@dataclass
class Rig:
    """What all trainers of an experiment share. `exported` is what `export_metrics` asks for."""

    model: Model
    group: Group = field(default_factory=Group)
    batching: BatchingScheme | None = None
    tally: Tally = field(default_factory=Tally)
    optimizers: dict[OptimizerFactory, Optimizer] = field(default_factory=dict)
    exported: dict[str, Tensor] = field(default_factory=dict)

    def optimizer(self, factory: OptimizerFactory) -> Optimizer:
        return self.optimizers.setdefault(factory, Optimizer(factory))


class Trainer(ABC):
    """Is given batch after batch, with the number of updates that it has made so far."""

    @abstractmethod
    def roots(self) -> list[Part]:
        """The parts whose losses it minimises."""

    @abstractmethod
    def attach(self, rig: Rig) -> None:
        """Prepares for training, once the model exists."""

    @abstractmethod
    def plans(self, model: Model, step: int) -> list[tuple[Plan, Dataset | None]]:
        """What runs after `step` updates, each with its dataset unless that is the experiment's."""

    @abstractmethod
    def train(self, batch: Batch, number: Hashable, step: int) -> int:
        """Learns from a batch, which `number` tells from all others. Counts the updates made."""

    @abstractmethod
    def flush(self, step: int) -> int:
        """Applies what has been accumulated. Counts the updates made."""

    @abstractmethod
    def is_accumulating(self) -> bool:
        """Whether it holds gradients, which `state_dict` does not."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
