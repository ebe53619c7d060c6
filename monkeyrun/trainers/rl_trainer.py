"""Learning from the rewards of sampled outputs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from monkeyrun.bounds import Positive, Size, Weight
from monkeyrun.decoders import search
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Loss
from monkeyrun.graph import Run
from monkeyrun.trainers.objective import CostObjective, Objective

log = logging.getLogger(__name__)


class ReinforceObjective(Objective):
    """REINFORCE (Williams 1992), or with `normalize` minimum risk training (Shen et al. 2016).

    The reward is an evaluator's score of each of `sample_size` samples, with subwords joined.
    `subtract_baseline` takes the mean of all rewards so far from it. `normalize` weighs an
    example's samples by the softmax of `alpha` times their log-probabilities. `ce_smoothing` is the
    weight of the decoder's own loss.
    """

    decoder: AutoregressiveDecoder

    def __init__(
        self,
        decoder: AutoregressiveDecoder,
        reward_function: Callable[[Sequence[Any], Sequence[Any]], float],
        subtract_baseline: bool = False,
        normalize: bool = False,
        temperature: Positive = 1.0,
        ce_smoothing: Weight = 0.0,
        alpha: float = 1.0,
        sample_size: Size = 1,
    ) -> None:
        super().__init__("rl", decoder, 1.0)
        if not getattr(reward_function, "higher_is_better", True):
            log.warning("the reward_function is an error rate, and training will make it rise")
        self.reward_function = reward_function
        self.subtract_baseline = subtract_baseline
        self.normalize = normalize
        self.temperature = temperature
        self.ce_smoothing = ce_smoothing
        self.alpha = alpha
        self.sample_size = sample_size
        self.reward_sum, self.reward_count = 0.0, 0

    def terms(self) -> list[Objective]:
        return (
            [self, CostObjective(self.decoder, self.ce_smoothing)] if self.ce_smoothing else [self]
        )

    def loss(self, run: Run) -> Loss:
        with run.computing(self.decoder, self.name):
            samples = [self._sample(run) for _ in range(self.sample_size)]
        scores, rewards = (torch.stack(column) for column in zip(*samples, strict=True))
        self.reward_sum += float(rewards.sum())
        self.reward_count += rewards.numel()
        if self.subtract_baseline:
            rewards = rewards - self.reward_sum / self.reward_count
        if self.normalize:
            scores = (self.alpha * scores).softmax(0)
        total = -(rewards.to(scores) * scores).sum()
        return Loss(total, len(run.batch), self.decoder.target_count(run))

    def _sample(self, run: Run) -> tuple[Tensor, Tensor]:
        """The log-probability (batch,) of a sample for each example, and its reward."""
        decoder = self.decoder
        uniform = torch.rand(len(run.batch), decoder.max_output_len, device=run.device)
        choose = search.drawn(uniform, self.temperature)
        rollout = search.roll_out([(decoder, run)], choose, decoder.max_output_len)
        forced = decoder.force(run, rollout.tokens, rollout.lengths)
        rewards = [
            self.reward_function([_words(decoder.vocabulary.decode(row))], [_words(reference)])
            for row, reference in zip(rollout.rows(), run.batch[decoder.data_id], strict=True)
        ]
        return -decoder.xents_of(forced, self.temperature).sum(1), torch.tensor(rewards)

    def state_dict(self) -> dict[str, Any]:
        return {"reward_sum": self.reward_sum, "reward_count": self.reward_count}


def _words(tokens: Sequence[str]) -> list[str]:
    return " ".join(takewhile("<pad>".__ne__, tokens)).replace("@@ ", "").split()
