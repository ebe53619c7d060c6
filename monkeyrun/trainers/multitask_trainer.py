"""Trainers that take turns."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from monkeyrun.dataset import Batch, Dataset
from monkeyrun.errors import UserError
from monkeyrun.graph import Model, Part, Plan
from monkeyrun.trainers.base_trainer import Rig, Trainer


class _Cycle:
    """A dataset's batches, epoch after epoch."""

    def __init__(self, dataset: Dataset, rig: Rig) -> None:
        self.epoch = self.taken = 0
        self._batches = self._all(dataset, rig)

    def __next__(self) -> Batch:
        return next(self._batches)

    def _all(self, dataset: Dataset, rig: Rig) -> Iterator[Batch]:
        while True:
            for batch in dataset.training_batches(
                rig.batching, rig.model.seed, self.epoch, self.taken
            ):
                self.taken += 1
                yield batch
            if not self.taken:
                raise UserError(f"the dataset {dataset.name} gives no batch")
            self.epoch, self.taken = self.epoch + 1, 0


class MultitaskTrainer(Trainer):
    """Gives each batch to the next of `trainers`, carrying on across epochs.

    A trainer with a dataset of its own in `datasets`, and not None, learns from that one's next
    batch in place of the batch that it was dealt. Such a dataset starts again whenever it ends. An
    epoch is as many turns as `train_dataset` has batches, so shuffle that one.
    """

    def __init__(
        self, trainers: Sequence[Trainer], datasets: Sequence[Dataset | None] | None = None
    ) -> None:
        self.trainers = list(trainers)
        self.datasets = [None] * len(trainers) if datasets is None else list(datasets)
        if not trainers or len(self.datasets) != len(trainers):
            raise UserError("trainers needs at least one item, and datasets one for each of them")
        self._turn = 0

    def roots(self) -> list[Part]:
        return [root for trainer in self.trainers for root in trainer.roots()]

    def attach(self, rig: Rig) -> None:
        self._rig = rig
        self._cycles = {i: _Cycle(own, rig) for i, own in enumerate(self.datasets) if own}
        for trainer in self.trainers:
            trainer.attach(rig)

    def plans(self, model: Model, step: int) -> list[tuple[Plan, Dataset | None]]:
        return [
            (plan, inner or dataset)
            for trainer, dataset in zip(self.trainers, self.datasets, strict=True)
            for plan, inner in trainer.plans(model, step)
        ]

    def train(self, batch: Batch, number: Hashable, step: int) -> int:
        turn, self._turn = self._turn, (self._turn + 1) % len(self.trainers)
        batch = next(self._cycles[turn]) if turn in self._cycles else batch
        return self.trainers[turn].train(batch, number, step)

    def flush(self, step: int) -> int:
        updates = 0
        for trainer in self.trainers:
            updates += trainer.flush(step + updates)
        return updates

    def is_accumulating(self) -> bool:
        return any(trainer.is_accumulating() for trainer in self.trainers)

    def state_dict(self) -> dict[str, Any]:
        return {
            "turn": self._turn,
            "trainers": [trainer.state_dict() for trainer in self.trainers],
            "positions": [[i, cycle.epoch, cycle.taken] for i, cycle in self._cycles.items()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._turn = state["turn"]
        for trainer, own in zip(self.trainers, state["trainers"], strict=True):
            trainer.load_state_dict(own)
        for index, epoch, taken in state["positions"]:
            self._cycles[index].epoch, self._cycles[index].taken = epoch, taken
