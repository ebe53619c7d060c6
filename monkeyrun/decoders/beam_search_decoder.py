"""Beam search as a part."""

from typing import Annotated, Self

from monkeyrun.bounds import Bounds, Count, Size
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Members
from monkeyrun.decoders.search import Beam, beam_search
from monkeyrun.graph import Part

Exponent = Annotated[float, Bounds(-10, 10, "a number between -10 and 10")]


class BeamSearchDecoder(Part):
    """Searches a decoder's outputs by log-probability / ((5 + length) / 6) ** length_normalization.

    The length counts `</s>`, and `max_steps` replaces the decoder's own limit.
    """

    def __init__(
        self,
        parent_decoder: AutoregressiveDecoder,
        beam_size: Size,
        max_steps: Count,
        length_normalization: Exponent,
    ) -> None:
        super().__init__()
        self.parent_decoder = parent_decoder
        self.beam_size = beam_size
        self.max_steps = max_steps
        self.length_normalization = length_normalization
        self._ranks = 1

    def require_rank(self, rank: int) -> None:
        """The search stops as soon as the ranks that were asked for are certain."""
        self._ranks = max(self._ranks, rank)

    def search(self, members: Members[Self]) -> Beam:
        run = members[0][1]
        parents = [(decoder.parent_decoder, own) for decoder, own in members]

        def compute() -> Beam:
            with run.computing(self.parent_decoder, "beam"):
                alpha = self.length_normalization
                return beam_search(parents, self.beam_size, self.max_steps, alpha, self._ranks)

        return run.once(tuple(members), compute)
