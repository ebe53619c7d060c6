"""An attention's weights."""

import numpy as np
from numpy.typing import NDArray

from monkeyrun.attention.base_attention import BaseAttention
from monkeyrun.decoders import Decoder
from monkeyrun.decoders.head import Members
from monkeyrun.errors import UserError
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
        weights = list(decoder.replay(run).weights[self.attention].transpose(1, 2).cpu().numpy())
        steps = decoder.greedy(members[:1]).lengths.tolist()
        if (own := self.attention.positions(run)) is not None:
            weights = [row[kept] for row, kept in zip(weights, own.numpy(), strict=True)]
        return [row[:, :length] for row, length in zip(weights, steps, strict=True)]
