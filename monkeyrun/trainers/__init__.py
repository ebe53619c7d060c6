"""Trainers turn objectives into updates."""

from monkeyrun.trainers.cross_entropy_trainer import CrossEntropyTrainer
from monkeyrun.trainers.delayed_update_trainer import DelayedUpdateTrainer
from monkeyrun.trainers.generic_trainer import GenericTrainer
from monkeyrun.trainers.multitask_trainer import MultitaskTrainer
from monkeyrun.trainers.objective import CostObjective

__all__ = [
    "CostObjective",
    "CrossEntropyTrainer",
    "DelayedUpdateTrainer",
    "GenericTrainer",
    "MultitaskTrainer",
]
