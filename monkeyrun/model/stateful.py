"""The five interfaces through which one part reads another.

Masks are float32 ones and zeros. Where a mask is zero, the states may hold any finite value.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from monkeyrun.graph import Context, Part, Run, once_per_batch
from monkeyrun.nn.layout import Ragged
from monkeyrun.nn.packing import Packing


class Stateful(Part, ABC):
    """One vector of `output_size` numbers for each example."""

    output_size: int

    @abstractmethod
    def output(self, run: Run) -> Tensor:
        """(batch, output_size)"""


class Layered(Part, ABC):
    """What sequences and grids share: states of `dimension` numbers, perhaps made in layers.

    A part that shows its layers lists their widths, from the embeddings' to its own states'.
    """

    dimension: int
    layer_sizes: Sequence[int] = ()

    def layer_states(self, run: Run, index: int) -> Tensor:
        """Shaped like the part's own states, but `layer_sizes[index]` wide."""
        raise NotImplementedError


class TemporalStateful(Layered):
    """A sequence of vectors of `dimension` numbers for each example."""

    @abstractmethod
    def temporal_states(self, run: Run) -> Tensor:
        """(batch, time, dimension)"""

    @abstractmethod
    def temporal_mask(self, run: Run) -> Tensor:
        """(batch, time)"""

    @once_per_batch
    def lengths(self, run: Run) -> Tensor:
        """(batch,) on the CPU. A part that knows them overrides this, which waits for the GPU."""
        mask = self.temporal_mask(run).cpu()
        return (mask.long() * torch.arange(1, mask.shape[1] + 1)).amax(1)

    @once_per_batch
    def layout(self, run: Run) -> Ragged:
        """Packs the states' real positions into rows, and back."""
        packing, time = Packing(self.lengths(run), run.device), self.temporal_mask(run).shape[1]
        # Outside training, someone may ask for the gradient of the padded states themselves.
        return Ragged(packing, time, shortcuts=run.context is Context.TRAIN)


class SpatialStateful(Layered):
    """A grid of vectors of `dimension` numbers for each example."""

    @abstractmethod
    def spatial_states(self, run: Run) -> Tensor:
        """(batch, height, width, dimension)"""

    @abstractmethod
    def spatial_mask(self, run: Run) -> Tensor:
        """(batch, height, width)"""


class TemporalStatefulWithOutput(Stateful, TemporalStateful):
    """A sequence, and one vector for the whole of it."""


class SpatialStatefulWithOutput(Stateful, SpatialStateful):
    """A grid, and one vector for the whole of it."""


class AlignedWithInput(TemporalStateful):
    """A sequence with one state for each position of its `input_sequence`."""

    input_sequence: TemporalStateful

    def temporal_mask(self, run: Run) -> Tensor:
        return self.input_sequence.temporal_mask(run)

    def lengths(self, run: Run) -> Tensor:
        return self.input_sequence.lengths(run)

    def layout(self, run: Run) -> Ragged:
        return self.input_sequence.layout(run)


Attendable = TemporalStateful | SpatialStateful


def as_sequence(part: Attendable, run: Run) -> tuple[Tensor, Tensor, Ragged]:
    """The states, mask and layout of a sequence, or of a grid read row by row."""
    if isinstance(part, TemporalStateful):
        return part.temporal_states(run), part.temporal_mask(run), part.layout(run)
    mask = part.spatial_mask(run).flatten(1)
    batch, cells = mask.shape
    layout = Ragged(Packing(torch.full((batch,), cells), run.device), cells)
    return part.spatial_states(run).flatten(1, 2), mask, layout


def own_positions(part: Attendable, run: Run) -> Tensor:
    """(batch, time) on the CPU, false where `as_sequence` is only padded to the batch's length."""
    _, _, layout = as_sequence(part, run)
    return torch.arange(layout.time) < layout.packing.lengths.unsqueeze(1)
