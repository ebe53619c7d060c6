"""The most probable output, step by step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import torch

from monkeyrun.decoders import Classifier
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Loss, Members, TokenHead
from monkeyrun.decoders.search import Rollout
from monkeyrun.graph import Run
from monkeyrun.model.sequence import text_inputs
from monkeyrun.runners.base_runner import Picture, Postprocessor, Runner, cross_entropy
from monkeyrun.vocabulary import END


class GreedyRunner(Runner[TokenHead]):
    """Takes the most probable token at each step. An ensemble follows its mean probability."""

    loss_names = ("train_xent", "runtime_xent")

    def __init__(
        self,
        output_series: str,
        decoder: AutoregressiveDecoder | Classifier,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)

    def outputs(self, members: Members[TokenHead]) -> list[list[str]]:
        return [self.part.vocabulary.decode(row) for row in self.part.predict(members)]

    def losses(self, members: Members[TokenHead]) -> Sequence[Loss]:
        forced = cross_entropy(members)
        if not isinstance(self.part, AutoregressiveDecoder):
            return forced, forced
        return forced, runtime_loss(self.part.greedy(cast(Members[AutoregressiveDecoder], members)))

    def pictures(self, run: Run) -> list[Picture]:
        decoder = self.part
        if not isinstance(decoder, AutoregressiveDecoder):
            return []
        pictures = []
        for attention, weights in decoder.replay(run).weights.items():
            texts = text_inputs(attention)
            aligned = len(texts) == 1 and texts[0].layout(run).time == weights.shape[2]
            for row, indices in enumerate(decoder.predict([(decoder, run)])):
                columns = texts[0].words(run)[row] if aligned else []
                values = weights[row, : len(indices), : len(columns) or None].cpu().numpy()
                generated = [decoder.vocabulary.words[index] for index in indices]
                tag = f"{attention.name}.{decoder.name}/{row}"
                pictures.append(Picture(tag, values, generated, columns))
        return pictures


def runtime_loss(rollout: Rollout) -> Loss:
    """The references under the logits of the generated steps, per token generated before `</s>`."""
    words = rollout.lengths.sum() - torch.count_nonzero(rollout.tokens == END)
    return Loss(rollout.reference_xents.double().sum(), int(words))
