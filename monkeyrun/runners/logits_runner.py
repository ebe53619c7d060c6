"""A classifier's distribution."""

from collections.abc import Sequence

from monkeyrun.bounds import Natural
from monkeyrun.decoders import Classifier
from monkeyrun.decoders.head import Loss, Members
from monkeyrun.errors import UserError, suggest
from monkeyrun.runners.base_runner import Runner, cross_entropy


class LogitsRunner(Runner[Classifier]):
    """One token: all classes' probabilities, joined by commas, or only that of the picked class.

    Without `normalize` it gives logits.
    """

    loss_names = ("train_loss", "runtime_loss")
    supports_ensembles = False

    def __init__(
        self,
        output_series: str,
        decoder: Classifier,
        normalize: bool = True,
        pick_index: Natural | None = None,
        pick_value: str | None = None,
    ) -> None:
        super().__init__(output_series, decoder)
        vocabulary = decoder.vocabulary
        if pick_value is not None:
            if pick_index is not None:
                raise UserError("pick_index and pick_value exclude each other", "remove one")
            if pick_value not in vocabulary:
                raise UserError("pick_value is no class", suggest(pick_value, vocabulary.words))
            pick_index = vocabulary.index(pick_value)
        if pick_index is not None and pick_index >= len(vocabulary):
            raise UserError(f"pick_index must be below the vocabulary's size, {len(vocabulary)}")
        self.normalize = normalize
        self.picked = slice(None) if pick_index is None else slice(pick_index, pick_index + 1)

    def outputs(self, members: Members[Classifier]) -> list[list[str]]:
        logits = self.part.logits(members[0][1]).squeeze(1)
        values = (logits.softmax(1) if self.normalize else logits)[:, self.picked]
        return [[",".join(map(str, row))] for row in values.cpu().numpy()]

    def losses(self, members: Members[Classifier]) -> Sequence[Loss]:
        return [cross_entropy(members)] * 2
