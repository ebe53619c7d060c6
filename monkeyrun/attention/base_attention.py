"""What a recurrent decoder asks of an attention."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from monkeyrun.errors import UserError
from monkeyrun.graph import Part, Run


class Query(NamedTuple):
    """A step of the decoder, for n hypotheses of each example. Each is (batch, n, size)."""

    state: Tensor
    previous_state: Tensor
    cell_input: Tensor


class Attended(NamedTuple):
    """The `context` (batch, n, context_size), and what the attention carries to the next step.

    Only pictures and alignments call for the `weights` (batch, n, positions).
    """

    context: Tensor
    carried: Any
    weights: Callable[[], Tensor]


class BaseAttention(Part, ABC):
    """Gives a context of `context_size` numbers for a query.

    Its memory is tensors, in tuples at will, with a row for each example. What it carries from
    step to step is the same with a row for each hypothesis.
    """

    context_size: int
    bound_sizes: tuple[int, int]

    def bind(self, query_size: int, input_size: int) -> None:
        """Tells the attention its decoder's sizes. Decoders with equal sizes may share one."""
        if not hasattr(self, "bound_sizes"):
            self.bound_sizes = query_size, input_size
            self.create_query_layers(query_size, input_size)
        elif (served := self.bound_sizes[0]) != query_size:
            raise UserError(
                f"the attention {self.name} already serves a decoder of size {served}, "
                f"and this one has {query_size}",
                "give each decoder an attention of its own",
                key="attentions",
            )

    def create_query_layers(self, query_size: int, input_size: int) -> None:
        """Creates the parameters whose shapes depend on the decoder."""

    @abstractmethod
    def memory(self, run: Run) -> Any:
        """What the queries of all steps are compared with."""

    def positions(self, run: Run) -> Tensor | None:
        """(batch, positions) on the CPU, false for the weights that only the batch's padding adds.

        None means that there are none.
        """
        return None

    def first_carried(self, memory: Any) -> Any:
        """What is carried into the first step."""
        return ()

    @abstractmethod
    def attend(self, memory: Any, query: Query, carried: Any) -> Attended:
        """One step. It sees no run, so that a search may reorder and drop rows."""
