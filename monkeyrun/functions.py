"""Small functions for INI files to name.

A schedule maps the number of updates made so far to a value, and may be an optimizer's `lr`.
"""

import bisect
import logging
import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal

import torch
from torch import Tensor

from monkeyrun.bounds import Count, Natural, Positive, Rate, Weight
from monkeyrun.errors import UserError

log = logging.getLogger(__name__)

Schedule = Callable[[int], float]


def global_step() -> Schedule:
    """The number of updates itself: the usual `param` of the functions below."""
    return float


def noam_decay(learning_rate: Positive, model_dimension: Count, warmup_steps: Count) -> Schedule:
    """Rises from 0 over the warm-up, then falls with the inverse root (Vaswani et al. 2017)."""
    scale = learning_rate / math.sqrt(model_dimension)
    return lambda step: scale * min(1 / math.sqrt(step or 1), step / math.sqrt(warmup_steps**3))


def linear_decay(
    learning_rate: Positive, total_steps: Count, warmup_steps: Natural = 0, final_rate: Weight = 0.0
) -> Schedule:
    """Rises to `learning_rate` over the warm-up, then falls to `final_rate` at `total_steps`."""
    if warmup_steps >= total_steps:
        warmup_steps = total_steps // 10
        log.warning("the warm-up would last all %d steps: it is cut to a tenth", total_steps)

    def rate(step: int) -> float:
        if step < warmup_steps:
            return learning_rate * (step + 1) / warmup_steps
        left = max(total_steps - step, 0) / (total_steps - warmup_steps)
        return final_rate + (learning_rate - final_rate) * left

    return rate


class Plateau:
    """A rate, or a schedule, that `factor` lowers after each `patience` fruitless validations."""

    def __init__(
        self,
        learning_rate: Positive | Schedule,
        factor: Rate = 0.5,
        patience: Count = 2,
        min_rate: Weight = 0.0,
    ) -> None:
        self._rate = learning_rate
        self._factor = factor
        self._patience = patience
        self._min_rate = min_rate
        self._scale = 1.0

    def observe(self, improvements: Sequence[bool]) -> None:
        """Is told, for every validation so far, whether it gave the best score yet."""
        dry_spells = (len(list(run)) for improved, run in groupby(improvements) if not improved)
        self._scale = self._factor ** sum(length // self._patience for length in dry_spells)

    def __call__(self, step: int) -> float:
        rate = self._rate(step) if callable(self._rate) else self._rate
        return max(rate * self._scale, min(rate, self._min_rate))


def inverse_sigmoid_decay(
    param: Schedule, rate: Positive, min_value: float = 0.0, max_value: float = 1.0
) -> Schedule:
    """Falls from near `max_value` to `min_value` as rate / (rate + exp(param / rate))."""

    def value(step: int) -> float:
        growth = math.exp(min(param(step) / rate, 700))
        return min_value + (max_value - min_value) * rate / (rate + growth)

    return value


def piecewise_function(
    param: Schedule, values: Sequence[float], changepoints: Sequence[float]
) -> Schedule:
    """The first value until `param` reaches the first changepoint, then the second, and so on."""
    if len(values) != len(changepoints) + 1 or list(changepoints) != sorted(changepoints):
        raise UserError("changepoints must rise, and be one fewer than the values")
    return lambda step: values[bisect.bisect_right(changepoints, param(step))]


def identity(x: Tensor) -> Tensor:
    """The activation that does nothing. Name it without a section."""
    return x


def leaky_relu(x: Tensor) -> Tensor:
    """The activation with a slope of 0.2 below zero. Name it without a section."""
    return torch.nn.functional.leaky_relu(x, 0.2)


def variance_scaling_(
    tensor: Tensor,
    scale: Positive = 1.0,
    mode: Literal["fan_in", "fan_out", "fan_avg"] = "fan_in",
    distribution: Literal["truncated_normal", "untruncated_normal", "uniform"] = "truncated_normal",
) -> Tensor:
    """The initializer with a variance of `scale` over the fan, of a weight (out, in, ...)."""
    outputs, inputs, *window = tensor.shape if tensor.dim() > 1 else (tensor.numel(),) * 2
    fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
    deviation = math.sqrt(scale / (fans[mode] * math.prod(window)))
    if distribution == "uniform":
        return tensor.uniform_(-deviation * math.sqrt(3), deviation * math.sqrt(3))
    if distribution == "untruncated_normal":
        return tensor.normal_(0, deviation)
    deviation /= 0.8796256610342398  # that of a standard normal cut at 2
    return torch.nn.init.trunc_normal_(tensor, 0, deviation, -2 * deviation, 2 * deviation)
