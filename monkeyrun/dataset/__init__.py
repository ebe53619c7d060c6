"""Datasets: parallel series of examples, and their batches."""

from monkeyrun.dataset.batch import Batch
from monkeyrun.dataset.batching import BatchingScheme
from monkeyrun.dataset.dataset import Dataset
from monkeyrun.dataset.loading import load

__all__ = ["Batch", "BatchingScheme", "Dataset", "load"]
