"""A moving average of the weights, which usually scores better than the weights themselves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from monkeyrun.graph import Model


class WeightAverage:
    """Each update keeps `decay` of the average. Without a decay there is none, and no cost."""

    def __init__(self, model: Model, decay: float) -> None:
        self._decay = decay
        self._weights = {name: p for _, name, p in model.named_parameters() if decay}
        self._means = {name: weight.detach().clone() for name, weight in self._weights.items()}

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self._means:
            decay = min(self._decay, step / (step + 9))  # or the initial values would linger
            torch._foreach_lerp_([*self._means.values()], [*self._weights.values()], 1 - decay)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The model has the average for its weights, for the length of the block."""
        own = {name: weight.detach().clone() for name, weight in self._weights.items()}
        _copy(self._means, self._weights)
        try:
            yield
        finally:
            _copy(own, self._weights)

    def state_dict(self) -> dict[str, Tensor]:
        return self._means

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        _copy(state, self._means)


def _copy(source: Mapping[str, Tensor], target: Mapping[str, Tensor]) -> None:
    for name, tensor in target.items():
        tensor.detach().copy_(source[name])
