"""Gradient accumulation."""

from collections.abc import Sequence

from monkeyrun.bounds import Count, Positive, Weight
from monkeyrun.graph.part import OptimizerFactory
from monkeyrun.trainers.generic_trainer import GenericTrainer
from monkeyrun.trainers.objective import Objective


class DelayedUpdateTrainer(GenericTrainer):
    """A `GenericTrainer` that makes, for several batches, the update of one batch of them all."""

    def __init__(
        self,
        batches_per_update: Count,
        objectives: Sequence[Objective],
        l1_weight: Weight = 0.0,
        l2_weight: Weight = 0.0,
        clip_norm: Positive | None = None,
        optimizer: OptimizerFactory | None = None,
        var_scopes: Sequence[str] | None = None,
        clip_global_norm: Positive | None = None,
    ) -> None:
        super().__init__(
            objectives, l1_weight, l2_weight, clip_norm, optimizer, var_scopes, clip_global_norm
        )
        self.batches_per_update = batches_per_update
