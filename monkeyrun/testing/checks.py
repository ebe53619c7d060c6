"""The rules that every part must keep."""

from __future__ import annotations

import copy
import math
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from monkeyrun.attention.base_attention import BaseAttention
from monkeyrun.dataset.batch import Batch
from monkeyrun.decoders import BeamSearchDecoder, Head
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Part, Plan
from monkeyrun.graph.seeds import seeded
from monkeyrun.testing.observation import Observation, observe, require, stepped_xents
from monkeyrun.testing.subject import STATEFUL, Subject
from monkeyrun.training.weights import Checkpoint, save_weights

_PADDING = 1e4
_STEP = 1e-6


def check_part(part: Part, examples: Mapping[str, Iterable[Any]]) -> None:
    """Raises an `AssertionError` that says what is wrong with an encoder, attention or head.

    `examples` maps each series that the part and its inputs read to a few items of unequal length.
    The checks run on the CPU, on a copy whose parameters are shaken a little.
    """
    if not isinstance(part, (*STATEFUL, BaseAttention, Head, BeamSearchDecoder)):
        raise TypeError(f"{type(part).__name__} has none of the interfaces that can be checked")
    with seeded(0):
        subject = Subject(copy.deepcopy(part), {name: list(s) for name, s in examples.items()})
        try:
            _check_contexts(subject)
            _check_registration(subject)
            _check_empty_sequences(subject)
            _check_saving(subject)
            subject.use_float64()
            _check_padding(subject)
            _check_batches(subject)
            _check_stepping(subject)
            if not isinstance(part, BeamSearchDecoder):
                _check_gradients(subject)
        except AssertionError as error:
            raise AssertionError(f"{type(part).__name__}: {error}") from error.__cause__


def _close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=1e-5, atol=1e-6)


def _require_equal(first: Observation, second: Observation, fault: str) -> None:
    others = second.flat()
    for name, values in first.flat().items():
        require(_close(values, others[name]), f"{name} {fault}")


def _score(seen: Observation) -> Tensor:
    """A number that depends on everything observed, in a way that no symmetry cancels."""
    flat = torch.cat(list(seen.flat().values()))
    return (flat * torch.arange(1, len(flat) + 1).cos()).sum()


def _gradients(seen: Observation, tensors: list[Tensor]) -> list[Tensor]:
    if not (score := _score(seen)).requires_grad or not tensors:
        return list(map(torch.zeros_like, tensors))
    gradients = torch.autograd.grad(score, tensors, materialize_grads=True)
    return [gradient.to_dense() for gradient in gradients]


def _require_finite(subject: Subject, context: Context, batch: Batch, situation: str) -> None:
    run = subject.run(context, batch)
    seen = observe(subject.part, run)
    for name, values in seen.flat().items():
        require(values.isfinite().all(), f"{name} holds NaN or infinity {situation}")
    if parameters := run.plan.parameters:
        gradients = _gradients(seen, list(parameters.values()))
        for name, gradient in zip(parameters, gradients, strict=True):
            fault = f"the gradient of {name} holds NaN or infinity {situation}"
            require(gradient.isfinite().all(), fault)


def _check_registration(subject: Subject) -> None:
    known = {*subject.part.modules(), *subject.part.parameters(), *subject.part.buffers()}
    for path, module in subject.part.named_modules():
        for name, value in vars(module).items():
            held = value.values() if isinstance(value, dict) else value
            for item in held if isinstance(value, list | tuple | dict) else [value]:
                layer = isinstance(item, nn.Module) and not isinstance(item, Part)
                require(
                    not (layer or isinstance(item, Tensor)) or item in known,
                    f"{f'{path}.{name}'.lstrip('.')} would be neither saved nor moved to the "
                    "device: use nn.Parameter, register_buffer or nn.ModuleList",
                )


def _check_contexts(subject: Subject) -> None:
    before = set(subject.model.tensors())
    for context in Context:
        series = Plan(subject.model, [subject.part], context).series()
        batch = Batch.of({name: subject.examples[name] for name in series})
        try:
            _require_finite(subject, context, batch or subject.batch, f"in the {context} context")
        except UserError as error:
            observe(subject.part, subject.run(context))  # raises if the examples are at fault
            fault = f"reads more in the {context} context than required_series says: {error}"
            raise AssertionError(fault) from error
    created = ", ".join(sorted(set(subject.model.tensors()) - before))
    require(not created, f"{created} must be created in the constructor, and not on first use")
    _require_equal(subject.observe(), subject.observe(), "changes from run to run outside training")


def _check_empty_sequences(subject: Subject) -> None:
    sequences = subject.sequences()
    read = Plan(subject.model, [subject.part], Context.PREDICT).series()
    for names in (list(sequences), [name for name in sequences if name in read]):
        for count, situation in ((1, "an empty sequence"), (len(subject.batch), "only empty ones")):
            items = {n: [s[:0] for s in sequences[n][:count]] + sequences[n][count:] for n in names}
            batch = Batch.of(subject.examples | items)
            for context in (Context.TRAIN, Context.EVAL):
                try:
                    with suppress(UserError):  # a refusal in words is a fair answer
                        _require_finite(subject, context, batch, f"in a batch with {situation}")
                except (RuntimeError, IndexError, ValueError, ZeroDivisionError) as error:
                    fault = f"fails on a batch with {situation}: {error}"
                    raise AssertionError(fault) from error


def _check_saving(subject: Subject) -> None:
    before = subject.observe()
    with tempfile.TemporaryDirectory() as folder:
        save_weights(subject.model, Path(folder, "weights"))
        subject.forget()
        Checkpoint.read(Path(folder, "weights"), subject.model).load(subject.model)
    _require_equal(before, subject.observe(), "changes when the part is saved and loaded")


def _check_padding(subject: Subject) -> None:
    padding = subject.inputs(lambda values, padding: padding.expand_as(values).double())
    inputs = subject.inputs(lambda values, padding: values.masked_fill(padding, _PADDING))
    with subject.reading(inputs) as run:
        seen = observe(subject.part, run)
    _require_equal(subject.observe(), seen, "depends on what lies in its input's padding")
    gradients = _gradients(seen, list(inputs.values()))
    for (source, member), gradient in zip(inputs, gradients, strict=True):
        leaked = gradient[padding[source, member] != 0].any()
        require(not leaked, f"a gradient reaches the padding of {source.name}.{member}")


def _check_batches(subject: Subject) -> None:
    whole, rows = subject.observe(), list(range(len(subject.batch)))
    batchings = {
        "the order of the examples": [rows[::-1]],
        "the other examples of the batch, or its padding": [[row] for row in rows],
        "the size of the batch": [rows[:1], rows[1:]],
    }
    for cause, batches in batchings.items():
        pieces = [subject.observe(subject.batch.select(batch)) for batch in batches]
        places = [row for batch in batches for row in batch]
        for name, expected in whole.rows.items():
            found = [values for piece in pieces for values in piece.rows[name]]
            for row, values in zip(places, found, strict=True):
                require(
                    _close(values, expected[row]), f"{name} of example {row} depends on {cause}"
                )
        for name, total in whole.sums.items():
            summed = torch.stack([piece.sums[name] for piece in pieces]).sum()
            require(_close(summed, total), f"{name} is no sum over examples: it depends on {cause}")


def _check_stepping(subject: Subject) -> None:
    if isinstance(decoder := subject.part, AutoregressiveDecoder):
        run = subject.run()
        with patch.object(decoder, "softmax", decoder.softmax._replace(suppress_unk=False)):
            real = torch.from_numpy(decoder.targets(run).indices != 0)
            same = _close(stepped_xents(decoder, run) * real, decoder.train_xents(run))
        require(same, "start and step compute something else than hidden_states")


def _check_gradients(subject: Subject) -> None:
    """Along a random direction: for all tensors at once, and if that fails for each by itself."""
    # The noise breaks the ties of maxima, which have no derivative.
    inputs = subject.inputs(lambda values, _: values + 0.01 * torch.randn_like(values))
    tensors = {f"{source.name}.{member}": tensor for (source, member), tensor in inputs.items()}
    tensors |= {
        name: parameter
        for owner, name, parameter in subject.model.named_parameters()
        if owner is subject.part and parameter.requires_grad
    }

    def seen() -> Observation:
        with subject.reading(inputs) as run:
            return observe(subject.part, run, predictions=False)

    gradients = dict(zip(tensors, _gradients(seen(), list(tensors.values())), strict=True))

    def slopes(names: list[str]) -> tuple[float, float]:
        directions = {name: torch.randn_like(tensors[name]) for name in names}
        scores = []
        for step in (_STEP, -2 * _STEP, _STEP):  # there, to the other side, and back
            for name, direction in directions.items():
                tensors[name].detach().add_(step * direction)
            scores.append(_score(seen()).item())
        analytic = sum(float((gradients[name] * directions[name]).sum()) for name in names)
        return analytic, (scores[0] - scores[1]) / (2 * _STEP)

    if math.isclose(*slopes(list(tensors)), rel_tol=1e-6, abs_tol=1e-6):
        return
    for name in tensors:
        analytic, numeric = slopes([name])
        require(
            math.isclose(analytic, numeric, rel_tol=1e-4, abs_tol=1e-5),
            f"the gradient for {name} is wrong: along a random direction it gives "
            f"{analytic:.6g}, and finite differences give {numeric:.6g}",
        )
