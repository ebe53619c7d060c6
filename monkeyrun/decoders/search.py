"""Greedy search, sampling and beam search, for any decoder with `start` and `step`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from monkeyrun.decoders.head import Members, log_mean
from monkeyrun.graph import Part, Run
from monkeyrun.nn.nested import map_tensors
from monkeyrun.vocabulary import END, PAD, START


class State(NamedTuple):
    """Batch-first tensors, in tuples and lists at will.

    The `memory` has a row for each example and never changes. What is `carried` has a row for each
    hypothesis, with an example's hypotheses next to each other.
    """

    memory: Any
    carried: Any


class Step(NamedTuple):
    """The next token's `logits` (hypotheses, vocabulary), and each attention's weights on call."""

    logits: Tensor
    state: State
    weights: Mapping[Part, Callable[[], Tensor]]


class Steppable(Protocol):
    def start(self, run: Run) -> State: ...

    def step(self, state: State, tokens: Tensor) -> Step: ...


class Rollout(NamedTuple):
    """On the CPU: `tokens` (batch, time), their `lengths` with `</s>`, and `reference_xents`.

    Those (batch, time) score each reference token by the logits of the generated step.
    """

    tokens: Tensor
    lengths: Tensor
    reference_xents: Tensor

    def rows(self) -> list[list[int]]:
        pairs = zip(self.tokens.tolist(), self.lengths.tolist(), strict=True)
        return [row[:length] for row, length in pairs]


class Beam(NamedTuple):
    """On the CPU and best first: `tokens` (batch, beam, time) and `scores` (batch, beam)."""

    tokens: Tensor
    scores: Tensor


class _Ensemble:
    """The members' states, stepped and reordered together."""

    def __init__(self, members: Members[Steppable]) -> None:
        self.decoders = [decoder for decoder, _ in members]
        self.states = [decoder.start(run) for decoder, run in members]

    def step(self, tokens: Tensor) -> Tensor:
        steps = [d.step(state, tokens) for d, state in zip(self.decoders, self.states, strict=True)]
        self.states = [step.state for step in steps]
        return log_mean([step.logits.float().log_softmax(-1) for step in steps])

    def keep(self, hypotheses: Tensor, examples: Tensor | None = None) -> None:
        self.states = [select(state, hypotheses, examples) for state in self.states]


def select(state: State, hypotheses: Tensor, examples: Tensor | None) -> State:
    """The state of some rows. Without `examples`, all of them stay."""
    memory, carried = state
    if examples is not None:
        memory = map_tensors(lambda tensor: tensor.index_select(0, examples), memory)
    return State(memory, map_tensors(lambda tensor: tensor.index_select(0, hypotheses), carried))


Choice = Callable[[Tensor, Tensor, int], Tensor]
"""Picks tokens from log-probabilities (rows, vocabulary), given their rows and the time."""


def most_probable(log_probabilities: Tensor, rows: Tensor, time: int) -> Tensor:
    return log_probabilities.argmax(1)


def most_probable_but_pad(log_probabilities: Tensor, rows: Tensor, time: int) -> Tensor:
    return log_probabilities[:, PAD + 1 :].argmax(1) + PAD + 1


def drawn(uniform: Tensor, temperature: float) -> Choice:
    """Samples by the numbers in `uniform` (batch, time), so a row's luck is its own."""

    def choose(log_probabilities: Tensor, rows: Tensor, time: int) -> Tensor:
        # With the best at zero and in float64, no temperature overflows the softmax.
        relative = (log_probabilities - log_probabilities.amax(1, keepdim=True)).double()
        cumulative = (relative / temperature).softmax(1).cumsum(1)
        thresholds = uniform[rows, time].unsqueeze(1) * cumulative[:, -1:]
        return (cumulative[:, :-1] <= thresholds).sum(1)

    return choose


@torch.no_grad()
def roll_out(
    members: Members[Steppable], choose: Choice, max_steps: int, references: Tensor | None = None
) -> Rollout:
    """Generates one hypothesis for each example. A finished one leaves the batch."""
    run = members[0][1]
    ensemble = _Ensemble(members)
    batch = len(run.batch)
    rows = torch.arange(batch, device=run.device)
    tokens = torch.full_like(rows, START)
    lengths = torch.zeros_like(rows)
    columns: list[Tensor] = []
    xents = torch.zeros(batch, 0 if references is None else references.shape[1], device=run.device)
    while len(rows) and (time := len(columns)) < max_steps:
        log_probabilities = ensemble.step(tokens)
        if references is not None and time < references.shape[1]:
            wanted = references[rows, time]
            scores = log_probabilities.gather(1, wanted.unsqueeze(1)).squeeze(1)
            xents[rows, time] = -scores * (wanted != PAD)
        tokens = choose(log_probabilities, rows, time)
        columns.append(rows.new_zeros(batch).index_copy_(0, rows, tokens))
        lengths[rows] = time + 1
        going_on = torch.nonzero(tokens != END).squeeze(1)
        if len(going_on) < len(rows):
            rows, tokens = rows[going_on], tokens[going_on]
            ensemble.keep(going_on, going_on)
    return Rollout(torch.stack(columns, 1).cpu(), lengths.cpu(), xents.cpu())


class _Hypotheses(NamedTuple):
    """Each (examples, beam), and `tokens` (examples, beam, time). `rows` are the examples'."""

    rows: Tensor
    tokens: Tensor
    sums: Tensor
    scores: Tensor
    ended: Tensor


@torch.no_grad()
def beam_search(
    members: Members[Steppable], width: int, max_steps: int, alpha: float, ranks: int
) -> Beam:
    """Keeps at each step the `width` hypotheses with the best sum / ((5 + length) / 6) ** alpha.

    An ended hypothesis stays in the beam. An example leaves the batch once no other hypothesis can
    displace its best `ranks`, which are returned. A rank that does not exist scores minus infinity.
    """
    run = members[0][1]
    ensemble = _Ensemble(members)
    rows = torch.arange(len(run.batch), device=run.device)
    sums = torch.zeros(len(rows), 1, device=run.device)
    beam = _Hypotheses(rows, rows.new_full((len(rows), 1, 1), START), sums, sums, sums != 0)
    found: list[_Hypotheses] = []
    # No continuation scores above its sum over this, since sums only fall.
    largest_penalty = max(_penalty(max_steps, alpha), _penalty(1, alpha))
    for length in range(1, max_steps + 1):
        parents_width = beam.sums.shape[1]
        log_probabilities = ensemble.step(beam.tokens[:, :, -1].flatten())
        beam, parents = _extend(beam, log_probabilities, width, _penalty(length, alpha))
        hopes = (beam.sums / largest_penalty).masked_fill(beam.ended, -torch.inf).amax(1)
        settled = beam.ended[:, :ranks].all(1) & (beam.scores[:, ranks - 1] >= hopes)
        settled |= length == max_steps
        parents += parents_width * torch.arange(len(parents), device=run.device).unsqueeze(1)
        if not settled.any():
            ensemble.keep(parents.flatten())
            continue
        found.append(_Hypotheses(*(field[settled] for field in beam)))
        going_on = torch.nonzero(~settled).squeeze(1)
        if not len(going_on):
            break
        beam = _Hypotheses(*(field[going_on] for field in beam))
        ensemble.keep(parents[going_on].flatten(), going_on)
    return _in_batch_order(found, ranks)


def _penalty(length: int, alpha: float) -> float:
    return float(((5 + length) / 6) ** alpha)


def _extend(
    beam: _Hypotheses, log_probabilities: Tensor, width: int, penalty: float
) -> tuple[_Hypotheses, Tensor]:
    """The next beam, and the place of each hypothesis' parent in the old one."""
    examples, parents_width = beam.sums.shape
    if (missing := width - log_probabilities.shape[1]) > 0:
        log_probabilities = torch.nn.functional.pad(
            log_probabilities, (0, missing), value=-torch.inf
        )
    best = log_probabilities.view(examples, parents_width, -1).topk(width)
    sums = beam.sums.unsqueeze(2) + best.values
    # An ended hypothesis has one continuation: itself.
    scores = (sums / penalty).masked_fill(beam.ended.unsqueeze(2), -torch.inf)
    scores[:, :, 0] = torch.where(beam.ended, beam.scores, scores[:, :, 0])
    scores, chosen = scores.flatten(1).topk(width)
    parents = chosen // width
    had_ended = beam.ended.gather(1, parents) | (scores == -torch.inf)
    token = best.indices.flatten(1).gather(1, chosen).masked_fill(had_ended, END)
    history = beam.tokens.gather(1, parents.unsqueeze(2).expand(-1, -1, beam.tokens.shape[2]))
    tokens = torch.cat([history, token.unsqueeze(2)], 2)
    sums = sums.flatten(1).gather(1, chosen)
    return _Hypotheses(beam.rows, tokens, sums, scores, token == END), parents


def _in_batch_order(found: list[_Hypotheses], ranks: int) -> Beam:
    batch, time = sum(len(group.rows) for group in found), found[-1].tokens.shape[2] - 1
    tokens = torch.full((batch, ranks, time), END)
    scores = torch.empty(batch, ranks)
    for group in found:
        rows = group.rows.cpu()
        tokens[rows, :, : group.tokens.shape[2] - 1] = group.tokens[:, :ranks, 1:].cpu()
        scores[rows] = group.scores[:, :ranks].cpu()
    return Beam(tokens.masked_fill(scores.unsqueeze(2) == -torch.inf, END), scores)
