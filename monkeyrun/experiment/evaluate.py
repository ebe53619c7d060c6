"""`monkeyrun eval`: running, writing and scoring datasets with a stored model."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import torch

from monkeyrun.config.builder import Assets
from monkeyrun.config.schema import Schema
from monkeyrun.dataset import Dataset
from monkeyrun.errors import UserError
from monkeyrun.experiment import early_checks
from monkeyrun.experiment.configuration import Configuration
from monkeyrun.experiment.experiment import Experiment, check_configuration
from monkeyrun.experiment.probe_report import ProbeReport, probe_reports
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.graph import Context, Plan
from monkeyrun.training.evaluation import Evaluation, write_outputs
from monkeyrun.training.settings import listed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Datasets:
    """The `[main]` of a datasets INI. Several prefixes in `variables` are an ensemble."""

    test_datasets: Sequence[Dataset]
    variables: str | Sequence[str] | None = None


def read_datasets(path: str) -> Datasets:
    configuration, schema = Configuration.read(path), Schema(Datasets)
    missing = early_checks.missing_files(configuration.sections_behind(schema.keys))
    builder = check_configuration(configuration, schema, schema.keys, Assets(), more_errors=missing)
    return Datasets(**builder.arguments(configuration.main, schema, schema.keys))


class Scored(NamedTuple):
    dataset: str
    scores: dict[str, float]
    reports: list[ProbeReport]


def evaluate(stored: StoredModel, given: Datasets | None, device: torch.device) -> list[Scored]:
    """Runs, writes and scores the given datasets, or else the experiment's own."""
    configuration = stored.configuration
    key = "test_datasets" if configuration.main.get("test_datasets") else "val_dataset"
    own = [] if given else [key]
    missing = list(early_checks.missing_files(configuration.sections_behind(own)))
    prefixes: Sequence[str | None] = listed(given.variables if given else None) or [None]
    experiments = [stored.load(stored.build(device, own, missing), prefix) for prefix in prefixes]
    settings = experiments[0].settings
    datasets = listed(
        given.test_datasets if given else settings.test_datasets or settings.val_dataset
    )
    if not datasets:
        fix = "give eval an INI file with test_datasets in its [main]"
        raise configuration.main.error(None, "has no test_datasets and no val_dataset", fix)
    if given:
        _derive_what_is_lacking(datasets, stored, experiments[0])
    members = [experiment.member for experiment in experiments]
    evaluations = [Evaluation(members, settings, dataset.series) for dataset in datasets]
    for dataset, evaluation in zip(datasets, evaluations, strict=True):
        evaluation.check(dataset)
        for metric in settings.metrics:
            if metric.key not in evaluation.score_keys():
                log.warning(
                    "%s is skipped: %s or a runner lacks its series", metric.key, dataset.name
                )
    scores = []
    for dataset, evaluation in zip(datasets, evaluations, strict=True):
        start = time.perf_counter()
        results = evaluation.run(dataset)
        examples = len(next(iter(results.outputs.values())))
        log.info("%s: %d examples in %.2f s", dataset.name, examples, time.perf_counter() - start)
        for series, (path, _) in dataset.outputs.items():
            if not given and not stored.may_write(path):
                log.warning("%s lies outside the model's directory: --trust-code writes it", path)
                results.outputs.pop(series, None)
        write_outputs(dataset, results)
        reports = probe_reports(evaluation.runners, dataset.name, results.scores)
        scores.append(Scored(dataset.name, results.scores, reports))
    return scores


def _derive_what_is_lacking(
    datasets: Sequence[Dataset], stored: StoredModel, experiment: Experiment
) -> None:
    """A datasets INI cannot name the run's own preprocessors, such as its learnt subwords."""
    parts = [runner.part for runner in experiment.runners]
    wanted = Plan(experiment.model, parts, Context.EVAL).series()
    for dataset in (own for own in datasets if not set(wanted) <= set(own.series)):
        # Nothing else needs the training set, so it may well be one that cannot be built here.
        with suppress(UserError):
            if (template := stored.train_dataset()) and (added := dataset.derive_as(template)):
                log.info("%s gets %s as in training", dataset.name, ", ".join(added))
