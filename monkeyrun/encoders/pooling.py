"""One vector from a sequence, without parameters. An empty sequence gives zeros."""

from torch import Tensor

from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import Stateful, TemporalStateful
from monkeyrun.nn.layers import masked_max, masked_mean


class _Pooling(Stateful):
    def __init__(self, input_sequence: TemporalStateful) -> None:
        super().__init__()
        self.input_sequence = input_sequence
        self.output_size = input_sequence.dimension

    def _inputs(self, run: Run) -> tuple[Tensor, Tensor]:
        return self.input_sequence.temporal_states(run), self.input_sequence.temporal_mask(run)


class SequenceMaxPooling(_Pooling):
    """Each feature's maximum over a sequence's real positions."""

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return masked_max(*self._inputs(run))


class SequenceAveragePooling(_Pooling):
    """The mean of a sequence's real positions."""

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return masked_mean(*self._inputs(run))
