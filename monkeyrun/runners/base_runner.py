"""What the evaluation asks of a runner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from monkeyrun.decoders.head import Loss, Members, TokenHead, log_mean
from monkeyrun.graph import Part, Run

PartT = TypeVar("PartT", bound=Part)
Postprocessor = Callable[[list[Any]], Sequence[Any]]
"""Maps the items of a whole dataset."""


class Picture(NamedTuple):
    """A heat map (rows, columns) for TensorBoard, with labels where they are known."""

    tag: str
    values: NDArray[np.float32]
    rows: Sequence[str]
    columns: Sequence[str]


class Runner(ABC, Generic[PartT]):
    """Produces `output_series` from `part`, the root of what must run for it."""

    loss_names: tuple[str, ...] = ()
    maximizes_loss: ClassVar[bool] = False
    supports_ensembles: ClassVar[bool] = True
    needs_references = False

    def __init__(
        self, output_series: str, part: PartT, postprocess: Postprocessor | None = None
    ) -> None:
        self.output_series = output_series
        self.part = part
        self.postprocess = postprocess

    @abstractmethod
    def outputs(self, members: Members[PartT]) -> list[Any]:
        """One item for each example."""

    def losses(self, members: Members[PartT]) -> Sequence[Loss]:
        """One for each of `loss_names`. Called only if the batch has the references."""
        return ()

    def pictures(self, run: Run) -> list[Picture]:
        """What to draw for a few examples."""
        return []


def token_xents(members: Members[TokenHead]) -> Tensor:
    """(batch, time) the cross-entropies of the members' mean distribution."""
    return -log_mean([-head.train_xents(run) for head, run in members])


def cross_entropy(members: Members[TokenHead]) -> Loss:
    head, run = members[0]
    return Loss(token_xents(members).double().sum(), head.target_count(run))
