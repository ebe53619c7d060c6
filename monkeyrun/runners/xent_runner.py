"""How probable the references are."""

from collections.abc import Sequence

from monkeyrun.decoders.head import Loss, Members, TokenHead
from monkeyrun.runners.base_runner import Runner, cross_entropy, token_xents
from monkeyrun.vocabulary import PAD


class XentRunner(Runner[TokenHead]):
    """The cross-entropy in nats of each reference token but `<pad>`, with a decoder's `</s>`."""

    loss_names = ("xent",)
    needs_references = True

    def __init__(self, output_series: str, decoder: TokenHead) -> None:
        super().__init__(output_series, decoder)

    def outputs(self, members: Members[TokenHead]) -> list[list[float]]:
        real = self.part.targets(members[0][1]).indices != PAD
        xents = token_xents(members).cpu().numpy()
        return [row[kept].tolist() for row, kept in zip(xents, real, strict=True)]

    def losses(self, members: Members[TokenHead]) -> Sequence[Loss]:
        return [cross_entropy(members)]
