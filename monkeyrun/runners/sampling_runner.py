"""Random outputs."""

import numpy as np

from monkeyrun.bounds import Natural, Positive
from monkeyrun.decoders import search
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Members
from monkeyrun.runners.base_runner import Postprocessor, Runner


class SamplingRunner(Runner[AutoregressiveDecoder]):
    """Draws each token from softmax(logits / temperature).

    An example's draws depend on `seed` and its place in the dataset, and not on its batch.
    """

    def __init__(
        self,
        output_series: str,
        decoder: AutoregressiveDecoder,
        temperature: Positive = 1.0,
        seed: Natural = 0,
        postprocess: Postprocessor | None = None,
    ) -> None:
        super().__init__(output_series, decoder, postprocess)
        self.temperature = temperature
        self.seed = seed

    def outputs(self, members: Members[AutoregressiveDecoder]) -> list[list[str]]:
        decoder, run = members[0]
        generators = (np.random.default_rng([self.seed, place]) for place in run.batch.positions)
        uniform = np.stack([g.random(decoder.max_output_len, np.float32) for g in generators])
        choose = search.drawn(run.tensor(uniform), self.temperature)
        with run.computing(decoder, "sample"):
            rollout = search.roll_out(members, choose, decoder.max_output_len)
        return [decoder.vocabulary.decode(row) for row in rollout.rows()]
