"""Toy data, and the tests that every case of a part goes through."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from monkeyrun.dataset.batch import Batch
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller, StatefulFiller, TemporalFiller
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.graph.part import PartSettings
from monkeyrun.testing import check_part
from monkeyrun.testing.observation import observe
from monkeyrun.vocabulary import Vocabulary
from tests.model.tensorflow import Variables

WORDS, TAGS = Vocabulary("abcde"), Vocabulary("xyz")


def example(generator, length, bit):
    """Every input tells the bit, and every target follows from the inputs."""

    def numbers(*shape):
        return (generator.normal(0, 0.5, shape) + np.array([2, -2, 0, 0]) * (bit - 0.5)).astype("f")

    image = generator.uniform(1, 100, (7, 9, 2)).astype("f")
    image[..., bit] += 150
    image[:, 9 - length // 2 :] = 0
    words = generator.choice(list("abc" if bit else "de"), length).tolist()
    return {
        "words": words,
        "tags": ["x" if bit else "y"] * length,
        "frames": numbers(length, 4),
        "other": numbers(1 + length * 3 % 4, 4),
        "vector": numbers(4),
        "grid": numbers(2, 3, 4),
        "image": image,
        "target": list("xzy" if bit else "y"),
        "number": np.array([bit, -bit], "f"),
    }


def toy_data(lengths, seed=0):
    generator = np.random.default_rng(seed)
    rows = [example(generator, length, row % 2) for row, length in enumerate(lengths)]
    return {name: [row[name] for row in rows] for name in rows[0]}


EXAMPLES = toy_data([5, 3, 1, 7])
WITH_AN_EMPTY_ONE = toy_data([5, 0, 1, 7])


def named(name, part, **settings):
    part.name, part.settings = name, PartSettings(name, **settings)
    return part


def frames(series="frames"):
    return named(series, TemporalFiller(series, 4))


def vector():
    return named("vector", StatefulFiller(4, "vector"))


def grid():
    return named("grid", SpatialFiller([2, 3, 4], "grid"))


def indices(vocabulary, tokens):
    return [vocabulary.words.index(token) for token in tokens]


def run_of(part, context=Context.EVAL, examples=EXAMPLES, model=None, **plan):
    return Run(Plan(model or Model([part]), [part], context, **plan), Batch.of(examples))


def shaken(part, scale=1.0):
    """With parameters large enough to tell hypotheses apart."""
    for _, _, parameter in Model([part]).named_parameters():
        parameter.detach().normal_(0, scale)
    return part


class Case(NamedTuple):
    """`formula(variables, example)` gives members of the part that `make` builds."""

    make: Callable
    formula: Callable

    def build(self):
        return named("N", self.make())

    def variables(self, examples=EXAMPLES):
        """The variables, and each example's expected members."""
        v = Variables("N/")
        rows = [
            dict(zip(examples, row, strict=True)) for row in zip(*examples.values(), strict=True)
        ]
        return v, [self.formula(v, row) for row in rows]


def assert_formula(case, folder, examples=EXAMPLES):
    """Loads the formula's variables from a TensorFlow checkpoint, which must fit exactly."""
    part = case.build()
    model = Model([part])
    variables, expected = case.variables(examples)
    variables.load_into(model, folder)
    run = run_of(part, examples=examples, model=model)
    for row, members in enumerate(expected):
        assert members
        for member, value in members.items():
            ours = getattr(part, member)(run)[row]
            if member.startswith("temporal_"):
                assert part.lengths(run)[row] == len(value)
            ours = ours[: len(value)] if np.ndim(value) == 2 or "temporal" in member else ours
            np.testing.assert_allclose(ours, value, atol=1e-4, rtol=1e-4, err_msg=member)


def assert_rules(part):
    """`check_part` lets a part refuse empty sequences, which no built-in one may."""
    check_part(part, WITH_AN_EMPTY_ONE)
    empty = toy_data([0, 0]) | {"other": [np.zeros((0, 4))] * 2, "target": [[], []]}
    for context in Context:
        seen = observe(part, run_of(part, context, empty))
        assert all(values.isfinite().all() for values in seen.flat().values())


def assert_bf16_is_near_float32(part):
    """Forwards in every context, and backwards in training."""
    exact = observe(part, run_of(part)).flat()
    model = Model([part], precision="bf16")
    for name, values in observe(part, run_of(part, model=model)).flat().items():
        assert values.isfinite().all()
        if name not in ("predict", "confidence", "the best hypothesis", "the best score"):
            assert (values - exact[name]).norm() <= 0.05 * exact[name].norm(), name
    run = run_of(part, Context.TRAIN, model=model)
    results = [values for values in observe(part, run).flat().values() if values.requires_grad]
    if results:
        sum(values.float().square().sum() for values in results).backward()
        gradients = [p.grad.to_dense() for p in run.plan.parameters.values() if p.grad is not None]
        assert all(g.dtype == torch.float32 and g.isfinite().all() for g in gradients)
        assert any(g.any() for g in gradients)


def assert_learns(head, selects=lambda name: True, steps=150):
    """The loss on unseen examples falls below what is possible without reading the inputs."""
    model = Model([head])
    plan = Plan(model, [head], Context.TRAIN, selects=selects)
    optimizer = torch.optim.Adam(plan.parameters.values(), 0.03)
    batch, unseen = Batch.of(toy_data([4, 5, 6] * 8, seed=1)), toy_data([4, 5, 6] * 4, seed=2)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        total, size, _ = head.loss(Run(plan, batch, step))
        (total / size).backward()
        for parameter in plan.parameters.values():
            parameter.grad = None if parameter.grad is None else parameter.grad.to_dense()
        optimizer.step()
        if step % 10 == 0:
            total, size, _ = head.loss(run_of(head, examples=unseen, model=model))
            if total / size < 0.15:  # a decoder that guesses the bit has log 2 in 3 tokens: 0.23
                return
    raise AssertionError(f"the loss is still {total / size}")
