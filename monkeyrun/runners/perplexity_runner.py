"""Each sentence's perplexity."""

import math
from typing import Any

from monkeyrun.decoders.head import Members, TokenHead
from monkeyrun.runners.xent_runner import XentRunner


class PerplexityRunner(XentRunner):
    """The exponential of each reference's mean cross-entropy."""

    def outputs(self, members: Members[TokenHead]) -> list[Any]:
        means = (sum(row) / max(len(row), 1) for row in super().outputs(members))
        return [math.exp(min(mean, 700)) for mean in means]
