"""A command-line runner for neural sequence experiments, on PyTorch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monkeyrun.experiment.predictor import Predictor

__version__ = "0.1.0"
__all__ = ["load"]


def load(
    directory: str | Path,
    *,
    beam: int | None = None,
    nbest: int | None = None,
    device: str = "cpu",
    trust_code: bool = False,
) -> Predictor:
    """A trained model, whose `predict(lines)` does what the command does, from any thread."""
    # Here, so that importing the package does not import torch.
    from monkeyrun.experiment.predictor import Predictor
    from monkeyrun.experiment.stored import StoredModel
    from monkeyrun.training.machine import choose_device

    return Predictor([StoredModel(directory, None, trust_code)], choose_device(device), beam, nbest)
