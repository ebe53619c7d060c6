"""An attention's weights."""

import numpy as np
from numpy.typing import NDArray

from monkeyrun.attention.base_attention import BaseAttention
from monkeyrun.decoders import Decoder
from monkeyrun.decoders.head import Members
from monkeyrun.errors import UserError
from monkeyrun.graph.part import inputs_of
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.runners.base_runner import Runner


class WordAlignmentRunner(Runner[Decoder]):
    """The weights (source, target) along the greedy output: of an ensemble, the first member's."""

    def __init__(self, output_series: str, attention: BaseAttention, decoder: Decoder) -> None:
        super().__init__(output_series, decoder)
        if attention not in decoder.attentions:
            raise UserError(f"attention is none of the attentions of {decoder.name}")
        self.attention = attention

    def outputs(self, members: Members[Decoder]) -> list[NDArray[np.float32]]:
        decoder, run = members[0]
        weights = decoder.replay(run).weights[self.attention].transpose(1, 2).cpu().numpy()
        steps = decoder.greedy(members[:1]).lengths.tolist()
        sources: list[int] = [weights.shape[1]] * len(steps)
        encoder = inputs_of(self.attention)[0]
        if isinstance(encoder, TemporalStateful) and encoder.layout(run).time == sources[0]:
            sources = encoder.lengths(run).tolist()
        return [row[:n, :m] for row, n, m in zip(weights, sources, steps, strict=True)]
