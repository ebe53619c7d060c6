"""What a CTC decoder makes of each frame."""

from monkeyrun.decoders import CTCDecoder
from monkeyrun.decoders.head import Members
from monkeyrun.runners.base_runner import Runner


class CTCDebugRunner(Runner[CTCDecoder]):
    """The most probable symbol of each frame, with the blank as `<BLANK>`."""

    supports_ensembles = False

    def __init__(self, output_series: str, decoder: CTCDecoder) -> None:
        super().__init__(output_series, decoder)
        self.symbols = [*decoder.vocabulary.words, "<BLANK>"]

    def outputs(self, members: Members[CTCDecoder]) -> list[list[str]]:
        ((decoder, run),) = members
        return [[self.symbols[i] for i in frames.argmax(1)] for frames in decoder.frames(run)]
