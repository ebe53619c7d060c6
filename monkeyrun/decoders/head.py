"""What trainers and runners ask of a part that predicts."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Part, Run, once_per_batch
from monkeyrun.model.inputs import Tokens
from monkeyrun.model.stateful import Stateful
from monkeyrun.nn.cross_entropy import linear_cross_entropy
from monkeyrun.nn.linear import linear
from monkeyrun.vocabulary import PAD, Vocabulary

P = TypeVar("P")
Members = Sequence[tuple[P, Run]]
"""An ensemble, usually of one: each model's own copy of a part, with its run on the same batch."""


class Loss(NamedTuple):
    """A sum, and how many things were summed, so that batches and processes can be added up.

    `tokens` are the batch's real target tokens, where that is another number than `size`.
    """

    total: Tensor
    size: int
    tokens: int | None = None


class Head(Part, ABC):
    """Predicts the series `data_id`, which it reads only to compute a loss."""

    data_id: str

    def required_series(self, context: Context) -> list[str]:
        return [] if context is Context.PREDICT else [self.data_id]

    @abstractmethod
    def loss(self, run: Run) -> Loss:
        """What training minimises."""


class TokenHead(Head):
    """Predicts tokens, each from a softmax over the vocabulary."""

    vocabulary: Vocabulary

    @abstractmethod
    def targets(self, run: Run) -> Tokens:
        """The references. A `<pad>` inside one has no loss."""

    @abstractmethod
    def train_xents(self, run: Run) -> Tensor:
        """(batch, time) the cross-entropy of each target, zero at `<pad>`."""

    @abstractmethod
    def predict(self, members: Members[Self]) -> list[list[int]]:
        """The indices that the ensemble finds most probable."""

    @abstractmethod
    def confidence(self, run: Run) -> Tensor:
        """(batch,) the log-probability of this part's own prediction."""

    @once_per_batch
    def loss(self, run: Run) -> Loss:
        return Loss(self.train_xents(run).sum(), self.target_count(run))

    def check_data(self, run: Run) -> None:
        if self.data_id in run.batch:
            self.targets(run)

    def target_count(self, run: Run) -> int:
        return int(np.count_nonzero(self.targets(run).indices))


class PositionwiseHead(TokenHead):
    """Predicts each of a known number of positions by itself."""

    @abstractmethod
    def features(self, run: Run) -> Tensor:
        """(batch, time, size) what the output layer reads."""

    @abstractmethod
    def output_layer(self, run: Run) -> tuple[Tensor, Tensor | None]:
        """The weight (vocabulary, size) and the bias."""

    @abstractmethod
    def lengths(self, run: Run) -> Tensor:
        """(batch,) on the CPU, the number of positions."""

    @once_per_batch
    def logits(self, run: Run) -> Tensor:
        """(batch, time, vocabulary)"""
        return linear(self.features(run), *self.output_layer(run))

    @once_per_batch
    def train_xents(self, run: Run) -> Tensor:
        targets = self.targets(run).indices
        real = np.nonzero(targets != PAD)
        where = run.tensor(real[0]), run.tensor(real[1])
        features = self.features(run)[where]
        xents = linear_cross_entropy(features, *self.output_layer(run), run.tensor(targets[real]))
        return xents.new_zeros(targets.shape).index_put(where, xents)

    def predict(self, members: Members[Self]) -> list[list[int]]:
        scores = log_mean([head.logits(run).log_softmax(-1) for head, run in members])
        rows = zip(scores.argmax(-1).tolist(), self.lengths(members[0][1]).tolist(), strict=True)
        return [row[:length] for row, length in rows]

    def confidence(self, run: Run) -> Tensor:
        best = self.logits(run).log_softmax(-1).amax(-1)
        real = torch.arange(best.shape[1]) < self.lengths(run).unsqueeze(1)
        return (best * real.to(run.device)).sum(1)


def log_mean(log_probabilities: Sequence[Tensor]) -> Tensor:
    """The logarithm of the members' mean probability."""
    if len(log_probabilities) == 1:
        return log_probabilities[0]
    return torch.stack(list(log_probabilities)).logsumexp(0) - math.log(len(log_probabilities))


def joined_size(encoders: Sequence[Stateful]) -> int:
    """The width of `joined_outputs`."""
    if not encoders:
        raise UserError("encoders is empty", "list at least one")
    return sum(encoder.output_size for encoder in encoders)


def joined_outputs(encoders: Sequence[Stateful], run: Run) -> Tensor:
    """(batch, size) the encoders' outputs side by side."""
    return torch.cat([encoder.output(run) for encoder in encoders], 1)
