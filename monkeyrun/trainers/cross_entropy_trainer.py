"""The usual trainer."""

from collections.abc import Sequence

from monkeyrun.bounds import Positive, Weight
from monkeyrun.decoders.head import Head
from monkeyrun.errors import UserError
from monkeyrun.graph.part import OptimizerFactory
from monkeyrun.trainers.generic_trainer import GenericTrainer
from monkeyrun.trainers.objective import CostObjective


class CrossEntropyTrainer(GenericTrainer):
    """A `GenericTrainer` of each decoder's own loss."""

    def __init__(
        self,
        decoders: Sequence[Head],
        decoder_weights: Sequence[float | None] | None = None,
        l1_weight: Weight = 0.0,
        l2_weight: Weight = 0.0,
        clip_norm: Positive | None = None,
        optimizer: OptimizerFactory | None = None,
        var_scopes: Sequence[str] | None = None,
        clip_global_norm: Positive | None = None,
    ) -> None:
        weights = [None] * len(decoders) if decoder_weights is None else decoder_weights
        if len(weights) != len(decoders):
            raise UserError(
                f"decoder_weights has {len(weights)} items for {len(decoders)} decoders"
            )
        objectives = list(map(CostObjective, decoders, weights))
        super().__init__(
            objectives, l1_weight, l2_weight, clip_norm, optimizer, var_scopes, clip_global_norm
        )
