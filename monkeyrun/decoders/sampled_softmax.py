"""A cheap estimate of the cross-entropy over a large vocabulary (Jean et al. 2015)."""

import math

import numpy as np
import torch
from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.nn.linear import linear
from monkeyrun.vocabulary import Vocabulary


class SampledSoftmax:
    """Compares each target with `count` classes, drawn log-uniformly by their frequency rank."""

    def __init__(self, vocabulary: Vocabulary, count: int) -> None:
        if count >= len(vocabulary):
            cause = f"sampled_softmax must be below the vocabulary's size, {len(vocabulary)}"
            raise UserError(cause, "remove it: the full softmax is cheaper", key="sampled_softmax")
        self.count = count
        self.by_rank = vocabulary.frequency_order()
        ranks = torch.from_numpy(self.by_rank.argsort()).double()
        self.probabilities = torch.log1p(1 / (ranks + 1)) / math.log(len(vocabulary) + 1)

    def draw(self) -> tuple[Tensor, Tensor]:
        """Distinct classes (count,), and every class's log-probability of being among them."""
        size = len(self.by_rank)
        ranks = np.empty(0, np.int64)
        while len(firsts := np.unique(ranks, return_index=True)[1]) < self.count:
            uniform = torch.rand(2 * self.count + len(ranks), dtype=torch.float64).numpy()
            ranks = np.append(ranks, np.minimum((size + 1) ** uniform, size).astype(np.int64) - 1)
        firsts = np.sort(firsts)[: self.count]
        draws = int(firsts[-1]) + 1
        chances = -torch.expm1(draws * torch.log1p(-self.probabilities))
        return torch.from_numpy(self.by_rank[ranks[firsts]]), chances.log().float()

    def xents(self, hidden: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
        """(tokens,), from states (tokens, size) and the whole output layer."""
        samples, log_chances = (t.to(hidden.device, non_blocking=True) for t in self.draw())
        classes = torch.cat([targets, samples])
        sizes = [len(targets), self.count]
        offsets = -log_chances if bias is None else bias - log_chances
        true_rows, sampled_rows = weight.index_select(0, classes).split(sizes)
        true_offsets, sampled_offsets = offsets.index_select(0, classes).split(sizes)
        true = (hidden * true_rows).sum(1) + true_offsets
        sampled = linear(hidden, sampled_rows, sampled_offsets)
        sampled = sampled.masked_fill(targets.unsqueeze(1) == samples, -torch.inf)
        return -torch.cat([true.unsqueeze(1), sampled], 1).log_softmax(1)[:, 0]
