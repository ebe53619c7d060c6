"""One batch on its way through a plan."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monkeyrun.errors import Location
from monkeyrun.graph.part import Context, Part
from monkeyrun.graph.plan import Plan
from monkeyrun.graph.seeds import derive_seed, seeded
from monkeyrun.nn.nested import map_tensors
from monkeyrun.vocabulary import Vocabulary

T = TypeVar("T")
Member = TypeVar("Member", bound=Callable[..., Any])

_FALLBACKS = {Context.TRAIN: ("train", "eval"), Context.EVAL: ("eval",), Context.PREDICT: ()}


class Examples(Protocol):
    """What parts may ask of a batch."""

    def __len__(self) -> int: ...

    def __contains__(self, series: str, /) -> bool: ...

    def __getitem__(self, series: str, /) -> Sequence[Any]: ...

    def tokens(self, series: str, /) -> list[list[str]]:
        """The items, which must be lists of tokens of a bearable length."""

    def lines(self, series: str, /) -> list[str | None]:
        """Each item as the line that it was read from, or None if it is no text."""

    def select(self, rows: list[int], /) -> Examples:
        """The batch of some of the rows."""

    def where(self, series: str, row: int, /) -> Location:
        """The file and line that an item came from."""

    def check_aligned(self, first: str, second: str, /) -> None:
        """Requires the two series to have equally many tokens in each example."""

    @property
    def positions(self) -> NDArray[np.int64]:
        """The place of each example in its dataset."""

    def indices(
        self, series: str, vocabulary: Vocabulary, limit: int | None, /
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Zero-padded indices (batch, time), cut to the limit, and the uncut lengths (batch,)."""


class Run:
    """A batch, and the memo of what was computed for it.

    `number` tells this batch's random draws, such as dropout's, from every other batch's.
    """

    def __init__(self, plan: Plan, batch: Examples, number: Hashable = 0) -> None:
        self.plan = plan
        self.batch = batch
        self.context = plan.context
        self.device = plan.model.device
        self.seed = derive_seed(plan.model.seed, number)
        self._memo: dict[Hashable, Any] = {}
        self._in_variant: set[Hashable] = set()
        plan.set_modes()

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """An array on the model's device, in the model's type if it is floating-point."""
        tensor = torch.from_numpy(array)
        dtype = self.plan.model.dtype if tensor.is_floating_point() else None
        return tensor.to(self.device, dtype, non_blocking=True)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is called only the first time for each key."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(T, self._memo[key])

    def results_of(self, part: Part) -> dict[str, Any]:
        """What the part's memoised members have given so far, by their names."""
        keys = (key for key in self._memo if isinstance(key, tuple) and key[0] is part)
        members = (key for key in keys if callable(key[1]))
        return {"/".join([k[1].__name__, *map(str, k[2:])]): self._memo[k] for k in members}

    @contextmanager
    def computing(self, part: Part, member: str) -> Iterator[None]:
        """Sets up what the plan says for a member: gradient mode, random seed and precision.

        The plan decides, and not the caller: whoever asks first for a shared result, blocked or
        not, leaves in the memo what every later reader needs.
        """
        model = self.plan.model
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(part in self.plan.recording))
            if self.context is Context.TRAIN:
                seed = derive_seed(self.seed, model.labels[part], member)
                stack.enter_context(seeded(seed, self.device))
            if model.precision == "bf16":
                enabled = member not in part.float32_members
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16, enabled))
            yield

    def _compute(self, part: Part, method: Callable[..., T], *arguments: Hashable) -> T:
        with self.computing(part, method.__name__):
            result = method(part, self, *arguments)
            if self.plan.model.precision == "bf16":  # edges carry float32 in every precision
                result = map_tensors(_widen, result)
        return result

    def _member(self, part: Part, method: Callable[..., T], *arguments: Hashable) -> T:
        key = (part, method, *arguments)
        if key in self._in_variant:  # a variant that builds on the plain member
            return self._compute(part, method, *arguments)
        names = (f"{method.__name__}_in_{context}" for context in _FALLBACKS[self.context])
        variant = next((getattr(type(part), n) for n in names if hasattr(type(part), n)), method)
        self._in_variant.add(key)
        try:
            return self._compute(part, variant, *arguments)
        finally:
            self._in_variant.discard(key)


def once_per_batch(method: Member) -> Member:
    """Memoises a part's member in the run, and records its graph only if the plan needs it.

    For a member `output`, a plain method `output_in_train` takes its place in training and
    `output_in_eval` in evaluation. Training falls back on evaluation, and that on the member.
    """

    @functools.wraps(method)
    def member(self: Part, run: Run, *arguments: Hashable) -> Any:
        return run.once((self, method, *arguments), lambda: run._member(self, method, *arguments))

    return cast(Member, member)


def _widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor
