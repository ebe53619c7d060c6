"""Running the runners over a dataset, and scoring what they produce."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from monkeyrun.dataset import Batch, Dataset
from monkeyrun.errors import UserError, suggest
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.runners import Runner
from monkeyrun.runners.base_runner import Picture
from monkeyrun.trainers.group import Group
from monkeyrun.training.settings import Settings

log = logging.getLogger(__name__)


class Member(NamedTuple):
    """One model of an ensemble. All have the same runners, in the same order."""

    model: Model
    runners: Sequence[Runner[Any]]


@dataclass
class Results:
    """Each output series in the order of the input, and the scores under their reported keys."""

    outputs: dict[str, Sequence[Any]]
    scores: dict[str, float]


class _BatchResults(NamedTuple):
    positions: list[int]
    outputs: dict[str, list[Any]]
    losses: dict[str, tuple[float, int]]


class Evaluation:
    """The runners that data with these `series` allows, on one model or an ensemble.

    A runner has losses only where its references are there. Otherwise it runs as in prediction.
    """

    def __init__(
        self,
        members: Sequence[Member],
        settings: Settings,
        series: Collection[str],
        group: Group | None = None,
    ) -> None:
        self._members = members
        self._settings = settings
        self._series = series
        self._group = group or Group()
        model, runners = members[0]
        self.lacking: dict[str, list[str]] = {}
        self._scored: dict[int, bool] = {}
        for index, runner in enumerate(runners):
            inputs, everything = (
                Plan(model, [runner.part], context).series()
                for context in (Context.PREDICT, Context.EVAL)
            )
            needed = everything if runner.needs_references else inputs
            if lacking := [name for name in needed if name not in series]:
                self.lacking[runner.output_series] = lacking
            elif len(members) > 1 and not runner.supports_ensembles:
                cause = f"the runner of {runner.output_series} cannot run an ensemble"
                raise UserError(cause, "leave it out of runners, or name one checkpoint")
            else:
                self._scored[index] = all(name in series for name in everything)
        self.runners = [runners[index] for index in self._scored]
        context = Context.EVAL if any(self._scored.values()) else Context.PREDICT
        self.plans = [Plan(m, [own[i].part for i in self._scored], context) for m, own in members]
        self.inputs = list(Plan(model, self.plans[0].roots, Context.PREDICT).series())

    def output_series(self) -> list[str]:
        made = [name for name, _ in self._settings.postprocess or ()]
        return [runner.output_series for runner in self.runners] + made

    def score_keys(self) -> list[str]:
        """The keys that `Results.scores` will have."""
        scored = (
            runner for runner, has in zip(self.runners, self._scored.values(), strict=True) if has
        )
        losses = [f"{r.output_series}/{name}" for r in scored for name in r.loss_names]
        produced = self.output_series()
        metrics = self._settings.metrics
        return losses + [
            m.key for m in metrics if m.output in produced and m.reference in self._series
        ]

    def check(self, dataset: Dataset) -> None:
        """Says what cannot be run on the dataset, or written for it."""
        for output, lacking in self.lacking.items():
            cause = (
                f"the dataset {dataset.name} lacks the series {lacking[0]}, which {output} needs"
            )
            if not self.runners:
                raise UserError(cause, suggest(lacking[0], dataset.series), key="series")
            log.warning("%s: that runner is skipped", cause)
        for name in (name for name in dataset.outputs if name not in self.output_series()):
            log.warning("no runner produces %s, which %s was to write", name, dataset.name)

    def run(self, dataset: Dataset) -> Results:
        """Each process takes a share of the batches, and all return the whole results."""
        batches = dataset.inference_batches(self._settings.inference_scheme, self.inputs)
        own = [
            self._run_batch(b) for b in islice(batches, self._group.rank, None, self._group.size)
        ]
        pieces = [piece for pieces in self._group.gather(own) for piece in pieces]
        positions = [position for piece in pieces for position in piece.positions]
        order = sorted(range(len(positions)), key=positions.__getitem__)
        return self._conclude(pieces, order, dataset.items)

    def run_batch(self, batch: Batch) -> Results:
        return self._conclude([self._run_batch(batch)], range(len(batch)), batch.__getitem__)

    def pictures(self, batch: Batch) -> list[Picture]:
        run = Run(self.plans[0], batch)
        return [picture for runner in self.runners for picture in runner.pictures(run)]

    def _run_batch(self, batch: Batch) -> _BatchResults:
        runs = [Run(plan, batch) for plan in self.plans]
        results = _BatchResults(batch.positions.tolist(), {}, {})
        for runner, (index, scored) in zip(self.runners, self._scored.items(), strict=True):
            parts = [member.runners[index].part for member in self._members]
            members = list(zip(parts, runs, strict=True))
            results.outputs[runner.output_series] = runner.outputs(members)
            if scored:
                for name, loss in zip(runner.loss_names, runner.losses(members), strict=True):
                    results.losses[f"{runner.output_series}/{name}"] = float(loss.total), loss.size
        return results

    def _conclude(
        self,
        pieces: Sequence[_BatchResults],
        order: Iterable[int],
        read: Callable[[str], Iterable[Any]],
    ) -> Results:
        outputs: dict[str, Sequence[Any]] = {}
        for runner in self.runners:
            items = [item for piece in pieces for item in piece.outputs[runner.output_series]]
            items = [items[index] for index in order]
            postprocess = runner.postprocess or list
            outputs[runner.output_series] = list(postprocess(items))
        for name, function in self._settings.postprocess or ():
            outputs[name] = list(function({s: list(read(s)) for s in self._series}, outputs))
        scores = {}
        for key in pieces[0].losses if pieces else ():
            total, size = map(sum, zip(*(piece.losses[key] for piece in pieces), strict=True))
            scores[key] = total / max(size, 1)
        for key, output, reference, evaluator in self._settings.metrics:
            if output in outputs and reference in self._series:
                scores[key] = float(
                    evaluator(_composed(outputs[output]), _composed(read(reference)))
                )
        return Results(outputs, scores)


def _composed(items: Iterable[Any]) -> list[Any]:
    """Text is compared in NFC, whatever form the model reads."""
    return [
        [unicodedata.normalize("NFC", token) for token in item]
        if isinstance(item, list) and item and isinstance(item[0], str)
        else item
        for item in items
    ]


def write_outputs(dataset: Dataset, results: Results) -> None:
    for series, (path, writer) in dataset.outputs.items():
        if series in results.outputs:
            writer(path, results.outputs[series])
            log.info("wrote %s to %s", series, path)
