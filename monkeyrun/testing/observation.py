"""What a part gives through its interfaces, with the shapes and masks found right."""

from __future__ import annotations

from dataclasses import dataclass, field
from operator import itemgetter

import torch
import torch.nn.functional as F
from torch import Tensor

from monkeyrun.attention.base_attention import BaseAttention, Query
from monkeyrun.decoders import BeamSearchDecoder, Head
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import TokenHead
from monkeyrun.decoders.search import State
from monkeyrun.graph import Context, Part, Run
from monkeyrun.model.stateful import SpatialStateful, Stateful, TemporalStateful
from monkeyrun.nn.nested import map_tensors
from monkeyrun.vocabulary import END, START

_HYPOTHESES, _STEPS = 2, 3


@dataclass
class Observation:
    """By the member's name: each example's `rows` without padding, and `sums` over the batch."""

    rows: dict[str, list[Tensor]] = field(default_factory=dict)
    sums: dict[str, Tensor] = field(default_factory=dict)

    def flat(self) -> dict[str, Tensor]:
        """One vector for each member."""
        rows = {name: torch.cat([r.flatten() for r in rows]) for name, rows in self.rows.items()}
        return rows | {name: total.flatten() for name, total in self.sums.items()}


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def observe(part: Part, run: Run, predictions: bool = True) -> Observation:
    """A head's `predictions` take the most time, and have no gradient."""
    seen = Observation()
    if isinstance(part, Stateful):
        output = _shaped("output", part.output(run), len(run.batch), part.output_size)
        seen.rows["output"] = list(output)
    if isinstance(part, TemporalStateful):
        _sequence(part, run, seen)
    if isinstance(part, SpatialStateful):
        _grid(part, run, seen)
    if isinstance(part, BaseAttention):
        _attention(part, run, seen)
    if isinstance(part, Head) and run.context is not Context.PREDICT:
        _loss(part, run, seen)
    if isinstance(part, TokenHead) and predictions and run.context is not Context.TRAIN:
        rows = part.predict([(part, run)])
        require(len(rows) == len(run.batch), "predict does not give one row for each example")
        seen.rows["predict"] = [torch.tensor(row, dtype=torch.float64) for row in rows]
        seen.rows["confidence"] = list(_shaped("confidence", part.confidence(run), len(rows)))
    if isinstance(part, BeamSearchDecoder):
        tokens, scores = part.search([(part, run)])
        seen.rows["the best hypothesis"] = [row[row != END].double() for row in tokens[:, 0]]
        seen.rows["the best score"] = list(scores[:, 0])
    return seen


def _shaped(name: str, tensor: Tensor, *shape: int | str) -> Tensor:
    """An axis with a name may have any size."""
    require(isinstance(tensor, Tensor), f"{name} is a {type(tensor).__name__}, and not a tensor")
    sizes = zip(shape, tensor.shape, strict=False)
    fits = tensor.ndim == len(shape) and all(isinstance(s, str) or s == n for s, n in sizes)
    expected = ", ".join(map(str, shape))
    require(fits, f"{name} has the shape {tuple(tensor.shape)}, and should have ({expected})")
    return tensor


def _masked(name: str, states: Tensor, mask: Tensor) -> Tensor:
    _shaped(f"{name}_mask", mask, *states.shape[:-1])
    require(mask.is_floating_point(), f"{name}_mask is {mask.dtype}, and should be float32")
    require(((mask == 0) | (mask == 1)).all(), f"{name}_mask holds more than ones and zeros")
    require(states.isfinite().all(), f"{name}_states holds NaN or infinity")
    return states * mask.unsqueeze(-1)


def _sequence(part: TemporalStateful, run: Run, seen: Observation) -> None:
    batch, mask = len(run.batch), part.temporal_mask(run)
    states = _shaped("temporal_states", part.temporal_states(run), batch, "time", part.dimension)
    states = _masked("temporal", states, mask)
    require(states.shape[1], "temporal_states needs at least one step, even if all are padding")
    lengths = _shaped("lengths", part.lengths(run), batch).tolist()
    ends = (mask.long() * torch.arange(1, mask.shape[1] + 1)).amax(1).tolist()
    require(lengths == ends, f"lengths gives {lengths}, but temporal_mask ends at {ends}")
    seen.rows["temporal_mask"] = _cut(mask, lengths)
    seen.rows["temporal_states"] = _cut(states, lengths)


def _grid(part: SpatialStateful, run: Run, seen: Observation) -> None:
    shape = len(run.batch), "height", "width", part.dimension
    states = _shaped("spatial_states", part.spatial_states(run), *shape)
    seen.rows["spatial_states"] = list(_masked("spatial", states, part.spatial_mask(run)))
    seen.rows["spatial_mask"] = list(part.spatial_mask(run))


def _attention(part: BaseAttention, run: Run, seen: Observation) -> None:
    """A few steps of a beam, with the same queries for all examples."""
    batch, generator = len(run.batch), torch.Generator().manual_seed(0)
    size, input_size = part.bound_sizes
    memory = part.memory(run)
    hypotheses = torch.arange(batch).repeat_interleave(_HYPOTHESES)
    carried = map_tensors(itemgetter(hypotheses), part.first_carried(memory))
    contexts = []
    for _ in range(_STEPS):
        drawn = (torch.randn(_HYPOTHESES, n, generator=generator) for n in (size, size, input_size))
        query = Query(*(t.to(run.plan.model.dtype).repeat(batch, 1, 1) for t in drawn))
        with run.computing(part, "attend"):
            context, carried, weights = part.attend(memory, query, carried)
            _shaped("the weights", weights(), batch, _HYPOTHESES, "positions")
        contexts.append(_shaped("the context", context, batch, _HYPOTHESES, part.context_size))
    seen.rows["the context"] = list(torch.cat(contexts, 1))


def _loss(part: Head, run: Run, seen: Observation) -> None:
    total, size, _ = part.loss(run)
    seen.sums["the loss's total"] = _shaped("the loss's total", total)
    seen.sums["the loss's size"] = torch.tensor(size, dtype=torch.float64)
    if isinstance(part, TokenHead):
        indices, lengths, _ = part.targets(run)
        xents = _shaped("train_xents", part.train_xents(run), *indices.shape)
        require(not xents[torch.from_numpy(indices == 0)].any(), "train_xents is not 0 at padding")
        seen.rows["train_xents"] = _cut(xents, lengths.tolist())


def _cut(padded: Tensor, lengths: list[int]) -> list[Tensor]:
    return [row[:length] for row, length in zip(padded, lengths, strict=True)]


def stepped_xents(decoder: AutoregressiveDecoder, run: Run) -> Tensor:
    """`train_xents` the way that a search would compute them, zero where they mean nothing."""
    targets = torch.from_numpy(decoder.targets(run).indices)
    state: State = decoder.start(run)
    columns = []
    for inputs in F.pad(targets[:, :-1], (1, 0), value=START).T:
        logits, state, _ = decoder.step(state, inputs)
        columns.append(logits)
    return F.cross_entropy(torch.stack(columns, 2), targets, reduction="none")
