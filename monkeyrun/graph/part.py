"""The node of the graph."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor, nn
from torch.optim import Optimizer

from monkeyrun.bounds import Weight
from monkeyrun.vocabulary import Vocabulary

if TYPE_CHECKING:
    from monkeyrun.graph.run import Run

Initializer = Callable[[Tensor], object]
"""Fills a tensor in place, as the functions of `torch.nn.init` do."""

OptimizerFactory = Callable[..., Optimizer]
"""A torch optimizer with every argument but its parameters, which is what its section gives."""


class Context(StrEnum):
    """What a batch is run for. Only `TRAIN` and `EVAL` have references to compare with."""

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "predict"


class Part(nn.Module):
    """One section of an INI file: parameters, and edges to the parts that it reads.

    A part, or a list of parts, assigned to an attribute is an edge and never a submodule. A part
    creates all its parameters in its constructor and keeps nothing of a batch: that is the run's.
    """

    float32_members: ClassVar[frozenset[str]] = frozenset()
    """The members that `precision="bf16"` must leave in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ""
        self.settings = PartSettings()
        self._lenders: list[Part] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Part):
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def edges(self) -> Iterator[tuple[str, Part]]:
        """The parts whose results this one reads, each with the attribute that holds it."""
        return ((key, part) for key, part in self._held(Part) if not key.startswith("_"))

    def borrow_from(self, lender: Part) -> None:
        """Declares that this part uses weights of `lender`, but reads none of its results."""
        self._lenders.append(lender)

    def lenders(self) -> list[Part]:
        """The parts that own some of this one's weights."""
        return self._lenders + ([self.settings.reuse] if self.settings.reuse else [])

    def inner_parts(self) -> dict[str, Part]:
        """Parts that this one made for itself, by the suffix that their name adds to its own.

        They are trained, loaded and saved as its section says.
        """
        return {}

    def required_series(self, context: Context) -> list[str]:
        """The data series that this part reads by itself: its `data_id`, if it has one."""
        data_id = vars(self).get("data_id")
        return [] if data_id is None else [data_id]

    def check_data(self, run: Run) -> None:
        """Raises what a faulty batch would make this part raise, without computing its states."""

    def check_updates(self, updated: Collection[Tensor]) -> None:
        """Raises if this part cannot work while training changes those parameters."""

    def files_to_keep(self) -> dict[str, bytes]:
        """What a part with a `files.Source` needs to be built again without it, by file name."""
        return {}

    def passes_gradient(self, step: int) -> bool:
        """Whether training's gradient flows on into this part's edges, after `step` updates."""
        return True

    def vocabulary_fingerprints(self) -> list[str]:
        """Those of the vocabularies that give this part's weights their meaning."""
        return [vocabulary.fingerprint for _, vocabulary in self._held(Vocabulary)]

    def _held(self, kind: type) -> Iterator[tuple[str, Any]]:
        for key, value in vars(self).items():
            items = value if isinstance(value, list | tuple) else [value]
            yield from ((key, item) for item in items if isinstance(item, kind))


@dataclass(frozen=True)
class PartSettings:
    """The keys that the section of every part takes, besides its constructor's arguments.

    `reuse` shares another part's parameters. `initializers` pairs names of parameters, in which
    `*` stands for anything, with initializers. `load_checkpoint` is read when training starts, and
    `save_checkpoint` is written at each new best score. `optimizer` and `l2_weight` replace the
    trainer's for this part, and `learning_rate_scale` multiplies its rate. `export_metrics` sends
    the part's results, parameters and gradients to TensorBoard.
    """

    name: str | None = None
    reuse: Part | None = None
    initializers: Sequence[tuple[str, Initializer]] | None = None
    load_checkpoint: str | None = None
    save_checkpoint: str | None = None
    optimizer: OptimizerFactory | None = None
    l2_weight: Weight | None = None
    learning_rate_scale: Weight = 1.0
    export_metrics: bool = False

    def __post_init__(self) -> None:
        if self.reuse is not None and self.initializers:
            raise ValueError("initializers cannot be given with reuse, which brings its values")


def walk(roots: Iterable[Part], neighbours: Callable[[Part], Iterable[Part]]) -> list[Part]:
    """The parts reachable from the roots, each once and after all of its neighbours."""
    found: dict[Part, None] = {}

    def visit(part: Part) -> None:
        if part not in found:
            for neighbour in neighbours(part):
                visit(neighbour)
            found[part] = None

    for root in roots:
        visit(root)
    return list(found)


def inputs_of(part: Part) -> list[Part]:
    """The far ends of a part's edges."""
    return [other for _, other in part.edges()]
