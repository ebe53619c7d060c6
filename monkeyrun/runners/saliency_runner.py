"""Which input tokens a prediction rests on."""

import numpy as np

from monkeyrun.autodiff import GradientTape
from monkeyrun.decoders.head import Members, TokenHead
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Plan, Run
from monkeyrun.graph.part import inputs_of, walk
from monkeyrun.model.sequence import EmbeddedFactorSequence, text_inputs
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.runners.base_runner import Picture, Runner


class SaliencyRunner(Runner[TokenHead]):
    """For each input token, its embedding times the gradient of the prediction's log-probability.

    A positive number means that the token supports the prediction. `input_sequence` is needed only
    if the decoder reads several texts, or none. Views let this gradient through unchanged.
    """

    supports_ensembles = False

    def __init__(
        self, output_series: str, decoder: TokenHead, input_sequence: TemporalStateful | None = None
    ) -> None:
        super().__init__(output_series, decoder)
        texts = text_inputs(decoder)
        if input_sequence is None and len(texts) != 1:
            fix = "set input_sequence, such as <encoder.input_sequence>"
            raise UserError(f"{decoder.name} reads {len(texts)} texts", fix)
        self.input_sequence = input_sequence or texts[0]
        if self.input_sequence not in walk([decoder], inputs_of):
            raise UserError(f"input_sequence is no input of {decoder.name}")

    def outputs(self, members: Members[TokenHead]) -> list[list[float]]:
        ((decoder, given),) = members
        plan = Plan(given.plan.model, [decoder], Context.PREDICT, differentiable=True)
        run = Run(plan, given.batch)
        with GradientTape() as tape:
            inputs = self.input_sequence.temporal_states(run)
            tape.watch(inputs)
            confidence = decoder.confidence(run)
        gradient = tape.gradient(confidence, inputs, unconnected_gradients="zero")
        rows = (gradient * inputs.detach()).sum(-1).tolist()
        return [row[:n] for row, n in zip(rows, self.input_sequence.lengths(run), strict=True)]

    def pictures(self, run: Run) -> list[Picture]:
        members, text = [(self.part, run)], self.input_sequence
        predictions = [self.part.vocabulary.decode(row) for row in self.part.predict(members)]
        return [
            Picture(
                f"{self.output_series}/{row}",
                np.array([saliency], np.float32),
                [" ".join(predictions[row])],
                text.words(run)[row] if isinstance(text, EmbeddedFactorSequence) else [],
            )
            for row, saliency in enumerate(self.outputs(members))
        ]
