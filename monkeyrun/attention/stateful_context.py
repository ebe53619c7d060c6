"""A context that never changes."""

from typing import Any

from torch import Tensor

from monkeyrun.attention.base_attention import Attended, BaseAttention, Query
from monkeyrun.graph import Run
from monkeyrun.model.stateful import Stateful


class StatefulContext(BaseAttention):
    """Gives the decoder an encoder's output at every step."""

    def __init__(self, encoder: Stateful) -> None:
        super().__init__()
        self.encoder = encoder
        self.context_size = encoder.output_size

    def memory(self, run: Run) -> Tensor:
        return self.encoder.output(run)

    def attend(self, memory: Tensor, query: Query, carried: Any) -> Attended:
        context = memory.unsqueeze(1).expand(-1, query.state.shape[1], -1)
        return Attended(context, carried, lambda: context.new_ones(*context.shape[:2], 1))
