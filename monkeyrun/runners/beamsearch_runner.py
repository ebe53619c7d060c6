"""The hypotheses of a beam."""

from collections.abc import Sequence

from monkeyrun.bounds import Size
from monkeyrun.decoders import BeamSearchDecoder
from monkeyrun.decoders.head import Loss, Members
from monkeyrun.errors import UserError
from monkeyrun.runners.base_runner import Postprocessor, Runner


class BeamSearchRunner(Runner[BeamSearchDecoder]):
    """The hypothesis of a rank. Its loss is the mean score, which needs no references."""

    loss_names = ("beam_search_score",)
    maximizes_loss = True

    def __init__(
        self,
        output_series: str,
        decoder: BeamSearchDecoder,
        rank: Size = 1,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)
        if rank > decoder.beam_size:
            raise UserError(f"a beam of {decoder.beam_size} has no rank {rank}", "widen the beam")
        self.rank = rank
        decoder.require_rank(rank)

    def outputs(self, members: Members[BeamSearchDecoder]) -> list[list[str]]:
        rows = self.part.search(members).tokens[:, self.rank - 1].tolist()
        return [self.part.parent_decoder.vocabulary.decode(row) for row in rows]

    def losses(self, members: Members[BeamSearchDecoder]) -> Sequence[Loss]:
        scores = self.part.search(members).scores[:, self.rank - 1]
        scores = scores[scores.isfinite()]
        return [Loss(scores.double().sum(), len(scores))]


def beam_search_runner_range(
    output_series: str,
    decoder: BeamSearchDecoder,
    max_rank: Size | None = None,
    postprocess: Postprocessor | None = None,
) -> list[BeamSearchRunner]:
    """A list of runners, for the series `<output_series>.rank001` and so on."""
    return [
        BeamSearchRunner(f"{output_series}.rank{rank:03}", decoder, rank, postprocess)
        for rank in range(1, (max_rank or decoder.beam_size) + 1)
    ]
