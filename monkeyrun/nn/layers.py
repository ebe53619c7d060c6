"""The small layers that parts are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Generic, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from monkeyrun.nn.dropout import dropout
from monkeyrun.nn.linear import linear

Activation = Callable[[Tensor], Tensor]
M = TypeVar("M", bound=nn.Module)


class Layers(nn.ModuleList, Generic[M]):
    """An `nn.ModuleList` whose items keep their type."""

    def __init__(self, layers: Iterable[M] = ()) -> None:
        super().__init__(layers)

    def __iter__(self) -> Iterator[M]:
        return cast(Iterator[M], super().__iter__())


class Dense(nn.Linear):
    """A linear layer that starts from Glorot's uniform weights and a zero bias."""

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Dropout):
    """Dropout with masks that are cheap to draw on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


def layer_norm(size: int) -> nn.LayerNorm:
    """Layer normalisation with the epsilon of Neural Monkey's checkpoints."""
    return nn.LayerNorm(size, eps=1e-6)


def embedding_table(rows: int, size: int, *, scaled: bool, sparse: bool = False) -> nn.Embedding:
    """Embeddings. Those to be `scaled` up by their size, or used for logits, start smaller."""
    weight = torch.randn(rows, size) * (size**-0.5 if scaled else 0.5)
    table: nn.Embedding = nn.Embedding.from_pretrained(weight, freeze=False, sparse=sparse)
    return table


class MLP(nn.Module):
    """Dense layers, each followed by the activation and dropout. Without any it does nothing."""

    def __init__(
        self, input_size: int, sizes: Sequence[int], activation: Activation, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layers = Layers(Dense(*pair) for pair in pairwise([input_size, *sizes]))
        self.activation = activation
        self.dropout = Dropout(dropout)
        self.output_size = sizes[-1] if sizes else input_size

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.dropout(self.activation(layer(x)))
        return x


class TimeConvolution(nn.Conv1d):
    """A convolution over (batch, time, size) that keeps the length, padding more at the end."""

    def forward(self, input: Tensor) -> Tensor:
        missing = self.kernel_size[0] - 1
        padded = F.pad(input.transpose(1, 2), (missing // 2, missing - missing // 2))
        return super().forward(padded).transpose(1, 2)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """A softmax over the last axis that gives masked entries, and fully masked rows, zeros."""
    return scores.masked_fill(mask == 0, torch.finfo(scores.dtype).min).softmax(-1) * mask


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, time, size) and (batch, time) to (batch, size), zero for an empty sequence."""
    mask = mask.unsqueeze(-1)
    return (states * mask).sum(1) / mask.sum(1).clamp(min=1)


def masked_max(states: Tensor, mask: Tensor) -> Tensor:
    """(batch, time, size) and (batch, time) to (batch, size), zero for an empty sequence."""
    padding = mask.unsqueeze(-1) == 0
    return states.masked_fill(padding, -torch.inf).amax(1).masked_fill(padding.all(1), 0)


def take_positions(states: Tensor, positions: Tensor) -> Tensor:
    """For each row of (batch, time, size), its own positions (batch, n): (batch, n, size)."""
    positions = positions.to(states.device, non_blocking=True).clamp(0, states.shape[1] - 1)
    return states.gather(1, positions.unsqueeze(-1).expand(-1, -1, states.shape[2]))


def length_mask(lengths: Tensor, time: int, device: torch.device) -> Tensor:
    """(batch,) to float32 (batch, time)."""
    return (torch.arange(time) < lengths.unsqueeze(1)).float().to(device, non_blocking=True)
