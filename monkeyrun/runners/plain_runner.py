"""Whatever a decoder itself decodes."""

from collections.abc import Sequence

from monkeyrun.decoders import CTCDecoder
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Loss, Members, TokenHead
from monkeyrun.decoders.search import most_probable_but_pad
from monkeyrun.runners.base_runner import Postprocessor, Runner
from monkeyrun.runners.runner import runtime_loss


class PlainRunner(Runner[TokenHead | CTCDecoder]):
    """The decoder's own result: CTC's labels, a labeler's, or a greedy output without `<pad>`."""

    loss_names = ("train_loss", "runtime_loss")
    supports_ensembles = False

    def __init__(
        self,
        output_series: str,
        decoder: TokenHead | CTCDecoder,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)

    def outputs(self, members: Members[TokenHead | CTCDecoder]) -> list[list[str]]:
        ((decoder, run),) = members
        if isinstance(decoder, CTCDecoder):
            rows = decoder.decoded(run)
        elif isinstance(decoder, AutoregressiveDecoder):
            rows = decoder.greedy([(decoder, run)], most_probable_but_pad).rows()
        else:
            rows = decoder.predict([(decoder, run)])
        return [decoder.vocabulary.decode(row) for row in rows]

    def losses(self, members: Members[TokenHead | CTCDecoder]) -> Sequence[Loss]:
        ((decoder, run),) = members
        loss = decoder.loss(run)
        if isinstance(decoder, AutoregressiveDecoder):
            return loss, runtime_loss(decoder.greedy([(decoder, run)], most_probable_but_pad))
        return loss, loss
