"""Searches against brute force, on a decoder that is a table of distributions."""

import functools
import itertools
import math
import zlib

import numpy as np
import pytest
import torch

from monkeyrun.decoders import search
from monkeyrun.decoders.search import State, Step
from monkeyrun.vocabulary import END
from tests.model.harness import run_of, vector

SIZE, EXAMPLES = 4, 4


class Table:
    """Each example and prefix has its own distribution. It counts the steps asked of it."""

    def __init__(self, seed, end_bonus=0.0):
        self.seed, self.end_bonus, self.steps = seed, end_bonus, 0
        self.after = functools.cache(self.after)

    def after(self, example, prefix):
        generator = np.random.default_rng(zlib.crc32(repr((self.seed, example, prefix)).encode()))
        logits = generator.normal(0, 1.5, SIZE) + self.end_bonus * (np.arange(SIZE) == END)
        return logits - np.logaddexp.reduce(logits)

    def start(self, run):
        return State(torch.arange(EXAMPLES), torch.zeros(EXAMPLES, 0, dtype=torch.int64))

    def step(self, state, tokens):
        self.steps += 1
        history = torch.cat([state.carried, tokens[:, None]], 1)
        owners = state.memory.repeat_interleave(len(tokens) // len(state.memory)).tolist()
        rows = [self.after(e, tuple(h[1:])) for e, h in zip(owners, history.tolist(), strict=True)]
        return Step(torch.tensor(np.array(rows)), State(state.memory, history), {})


def members(*tables):
    return [(table, run_of(vector())) for table in tables]


def after(tables, example, prefix):
    return np.log(np.mean([np.exp(table.after(example, prefix)) for table in tables], 0))


def score(tables, example, tokens, alpha):
    total = sum(after(tables, example, tokens[:t])[token] for t, token in enumerate(tokens))
    return total / ((5 + len(tokens)) / 6) ** alpha


def plain_beam(tables, example, width, steps, alpha):
    beam = [()]
    for _ in range(steps):
        grown = [[h] if END in h else [(*h, token) for token in range(SIZE)] for h in beam]
        beam = sorted(itertools.chain(*grown), key=lambda h: -score(tables, example, h, alpha))[
            :width
        ]
    return beam


def assert_beam(tables, width, steps, alpha, ranks, expected):
    tokens, scores = search.beam_search(members(*tables), width, steps, alpha, ranks)
    for example in range(EXAMPLES):
        best = expected(example)[:ranks]
        rows = [tuple(row[: [*row, END].index(END) + 1]) for row in tokens[example].tolist()]
        assert rows[: len(best)] == best
        wanted = [score(tables, example, h, alpha) for h in best]
        wanted += [-math.inf] * (ranks - len(best))
        assert scores[example].tolist() == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 1.0, 4.0, -1.0])
def test_a_beam_wide_enough_for_everything_is_brute_force(alpha):
    tables = [Table(0, 1.0)]
    everything = [
        h
        for length in range(1, 5)
        for h in itertools.product(range(SIZE), repeat=length)
        if END not in h[:-1] and (h[-1] == END or length == 4)
    ]
    ranked = [
        sorted(everything, key=lambda h: -score(tables, e, h, alpha)) for e in range(EXAMPLES)
    ]
    for ranks in (1, 2, 3, 5, 20, len(everything), 130):
        assert_beam(tables, 130, 4, alpha, ranks, ranked.__getitem__)


@pytest.mark.parametrize("seed", range(24))
def test_a_narrow_beam_prunes_by_the_normalised_score(seed):
    generator = np.random.default_rng(seed)
    tables = [Table((seed, i), generator.choice([-3, 0, 2])) for i in range(1 + seed % 2)]
    width, steps = int(generator.choice([1, 2, 3, 6])), int(generator.integers(1, 8))
    alpha = float(generator.choice([0, 0.6, 3]))
    beams = [plain_beam(tables, example, width, steps, alpha) for example in range(EXAMPLES)]
    for ranks in range(1, width + 1):
        assert_beam(tables, width, steps, alpha, ranks, beams.__getitem__)


def test_the_search_stops_once_the_wanted_ranks_are_certain():
    table = Table(0, end_bonus=15.0)
    search.beam_search(members(table), 3, 50, 0.6, 1)
    assert table.steps == 1


@pytest.mark.parametrize("count", [1, 3])
def test_greedy_search_follows_the_mean_probability(count):
    tables = [Table(seed) for seed in range(count)]
    rows = search.roll_out(members(*tables), search.most_probable, 6).rows()
    assert rows == [list(plain_beam(tables, e, 1, 6, 0)[0]) for e in range(EXAMPLES)]
