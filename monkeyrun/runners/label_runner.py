"""A labeler's labels."""

from collections.abc import Sequence

from monkeyrun.decoders.head import Loss, Members, PositionwiseHead
from monkeyrun.runners.base_runner import Postprocessor, Runner, cross_entropy


class LabelRunner(Runner[PositionwiseHead]):
    """The most probable label of each position, up to a predicted `</s>`."""

    loss_names = ("loss",)

    def __init__(
        self,
        output_series: str,
        decoder: PositionwiseHead,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)

    def outputs(self, members: Members[PositionwiseHead]) -> list[list[str]]:
        return [self.part.vocabulary.decode(row) for row in self.part.predict(members)]

    def losses(self, members: Members[PositionwiseHead]) -> Sequence[Loss]:
        return [cross_entropy(members)]
