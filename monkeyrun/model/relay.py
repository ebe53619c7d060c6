"""Parts that have whichever interfaces another part has."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import TypeVar

from torch import Tensor

from monkeyrun.graph import Part, Run, once_per_batch
from monkeyrun.model.stateful import (
    Layered,
    SpatialStateful,
    SpatialStatefulWithOutput,
    Stateful,
    TemporalStateful,
    TemporalStatefulWithOutput,
)

R = TypeVar("R", bound="Relay")


class Relay(Part, ABC):
    """Answers all members of its interfaces in one method. `relaying` gives it those interfaces."""

    def __init__(self, shown: Part) -> None:
        super().__init__()
        for size in ("output_size", "dimension", "layer_sizes"):
            if hasattr(shown, size):
                setattr(self, size, getattr(shown, size))

    @abstractmethod
    def relay(self, run: Run, member: str, *arguments: int) -> Tensor:
        """The value of the member with that name."""


class _Output(Relay, Stateful):
    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self.relay(run, "output")


class _Layers(Relay, Layered):
    @once_per_batch
    def layer_states(self, run: Run, index: int) -> Tensor:
        return self.relay(run, "layer_states", index)


class _Sequence(_Layers, TemporalStateful):
    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self.relay(run, "temporal_states")

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        return self.relay(run, "temporal_mask")


class _Grid(_Layers, SpatialStateful):
    @once_per_batch
    def spatial_states(self, run: Run) -> Tensor:
        return self.relay(run, "spatial_states")

    @once_per_batch
    def spatial_mask(self, run: Run) -> Tensor:
        return self.relay(run, "spatial_mask")


class _SequenceWithOutput(_Output, _Sequence, TemporalStatefulWithOutput):
    pass


class _GridWithOutput(_Output, _Grid, SpatialStatefulWithOutput):
    pass


def relaying(kind: type[R], shown: Part, *, with_output: bool = True) -> type[R]:
    """The subclass of `kind` that has the interfaces of `shown`."""
    with_output = with_output and isinstance(shown, Stateful)
    if isinstance(shown, TemporalStateful):
        return _joined(kind, _SequenceWithOutput if with_output else _Sequence)
    if isinstance(shown, SpatialStateful):
        return _joined(kind, _GridWithOutput if with_output else _Grid)
    return _joined(kind, _Output)


@functools.cache
def _joined(kind: type, interfaces: type) -> type:
    return type(kind.__name__.lstrip("_"), (kind, interfaces), {"__module__": kind.__module__})
