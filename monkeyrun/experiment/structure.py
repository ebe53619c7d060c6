"""An experiment's graph as plain data, for `monkeyrun inspect`."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from monkeyrun.experiment.experiment import Experiment
from monkeyrun.graph import Context, Model, Part, Plan
from monkeyrun.graph.plan import LAST_STEP
from monkeyrun.model.gradient_reversal import ReversalView
from monkeyrun.model.stateful import SpatialStateful, Stateful, TemporalStateful
from monkeyrun.nn import FusedRNN


@dataclass(frozen=True)
class PartNode:
    """`parameters` and `bytes` count what the part owns, and `trained` what any trainer updates."""

    name: str
    kind: str
    interfaces: list[str]
    shapes: dict[str, list[int | str]]
    parameters: int
    bytes: int
    trained: int


@dataclass(frozen=True)
class OpNode:
    """A fused operation inside `part`."""

    name: str
    kind: str
    part: str
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Edge:
    """Results or, if `shared`, weights go from `source` to `target`."""

    source: str
    target: str
    kind: Literal["data", "blocked", "reversed", "shared"]
    unblock_at_step: int | None = None


@dataclass(frozen=True)
class Structure:
    """`series` are the data series that each context needs."""

    parts: list[PartNode]
    ops: list[OpNode]
    edges: list[Edge]
    series: dict[str, list[str]]


def structure_of(experiment: Experiment) -> Structure:
    model, runners = experiment.model, experiment.runners
    training = [plan for t in experiment.trainers for plan, _ in t.plans(model, LAST_STEP)]
    trained = {name for plan in training for name in plan.parameters}
    predicting = [runner.part for runner in runners if not runner.needs_references]
    plans = {
        Context.TRAIN: training,
        Context.EVAL: [Plan(model, [runner.part for runner in runners], Context.EVAL)],
        Context.PREDICT: [Plan(model, predicting, Context.PREDICT)],
    }
    return Structure(
        [_part_node(model, part, trained) for part in model.parts],
        [op for part in model.parts for op in _op_nodes(model, part)],
        [edge for part in model.parts for edge in _edges(model, part)],
        {str(c): sorted({s for plan in own for s in plan.series()}) for c, own in plans.items()},
    )


def _part_node(model: Model, part: Part, trained: set[str]) -> PartNode:
    shapes: dict[str, list[int | str]] = {}
    if isinstance(part, Stateful):
        shapes["output"] = ["batch", part.output_size]
    if isinstance(part, TemporalStateful):
        shapes["temporal_states"] = ["batch", "time", part.dimension]
    if isinstance(part, SpatialStateful):
        shapes["spatial_states"] = ["batch", "height", "width", part.dimension]
    interfaces = (Stateful, TemporalStateful, SpatialStateful)
    own = {name: p.numel() for owner, name, p in model.named_parameters() if owner is part}
    return PartNode(
        model.labels[part],
        type(part).__name__,
        [interface.__name__ for interface in interfaces if isinstance(part, interface)],
        shapes,
        sum(own.values()),
        sum(tensor.nbytes for tensor in model.tensors_by_part()[part].values()),
        sum(size for name, size in own.items() if name in trained),
    )


def _op_nodes(model: Model, part: Part) -> list[OpNode]:
    label = model.labels[part]
    return [
        OpNode(name, "FusedRNN", label, _attributes(module, model))
        for name, module in part.named_modules(prefix=label)
        if isinstance(module, FusedRNN)
    ]


def _attributes(rnn: FusedRNN, model: Model) -> dict[str, Any]:
    return {
        "input_size": rnn.input_size,
        **asdict(rnn.spec),
        "backend": rnn.backend_name(model.device),
    }


def _edges(model: Model, part: Part) -> list[Edge]:
    kind: Literal["data", "blocked", "reversed"] = "data"
    if not part.passes_gradient(0):
        kind = "blocked"
    elif isinstance(part, ReversalView):
        kind = "reversed"
    labels, until = model.labels, getattr(part, "unblock_at_step", None)
    edges = [Edge(labels[other], labels[part], kind, until) for _, other in part.edges()]
    edges += [Edge(labels[lender], labels[part], "shared") for lender in part.lenders()]
    return list(dict.fromkeys(edges))
