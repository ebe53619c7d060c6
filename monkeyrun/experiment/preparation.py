"""All that is done, and checked, before the first update."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import chain

import torch

from monkeyrun.config.builder import Assets, Builder
from monkeyrun.dataset import BatchingScheme, Dataset
from monkeyrun.errors import UserError, raise_all, suggest
from monkeyrun.experiment import early_checks
from monkeyrun.experiment.configuration import Configuration
from monkeyrun.experiment.experiment import SCHEMA, Experiment, check_configuration
from monkeyrun.functions import Plateau
from monkeyrun.graph import Context, Plan, Run
from monkeyrun.graph.plan import LAST_STEP
from monkeyrun.trainers.base_trainer import Rig
from monkeyrun.trainers.group import Group
from monkeyrun.training.evaluation import Evaluation
from monkeyrun.training.settings import listed
from monkeyrun.training.weights import warm_start

log = logging.getLogger(__name__)

_CHECKING = BatchingScheme(batch_tokens=2**17)


def check_text(configuration: Configuration, stored: Assets, *, resuming: bool) -> Builder:
    """Raises together all errors that show before any corpus is read."""
    used = configuration.sections_behind(SCHEMA.keys)
    errors = chain(
        early_checks.unfit_for_training(configuration.main),
        early_checks.missing_files(used),
        early_checks.unknown_series(configuration),
        () if resuming else early_checks.missing_checkpoints(configuration),
    )
    builder = check_configuration(
        configuration, SCHEMA, SCHEMA.keys, stored, training=True, more_errors=errors
    )
    for section in configuration.resolved:
        if section not in used and section.name != "main":
            if section.where.line is None:
                fix = suggest(section.name, (other.name for other in used))
                raise UserError(f"there is no section [{section.name}]", fix, where=section.where)
            log.warning("%s: [%s] is not used", section.where, section.name)
    return builder


class Preparation:
    """An experiment that is built, has its optimizers and first weights, and fits its data."""

    def __init__(
        self, configuration: Configuration, builder: Builder, device: torch.device, group: Group
    ) -> None:
        self.experiment = experiment = Experiment(configuration, builder, SCHEMA.keys, device)
        self.settings = settings = experiment.settings
        assert settings.train_dataset is not None  # `check_text` has seen to that
        self.train_dataset = settings.train_dataset
        self.rig = Rig(experiment.model, group, settings.training_scheme)
        self.training_plans: list[tuple[Plan, Dataset]] = []
        for trainer in experiment.trainers:
            with experiment.blaming(trainer):
                trainer.attach(self.rig)
                plans = trainer.plans(experiment.model, 0)
            self.training_plans += [(plan, own or self.train_dataset) for plan, own in plans]
        self.scored: list[Dataset] = settings.val_datasets + list(settings.test_datasets or ())
        self._evaluations = {
            dataset: Evaluation([experiment.member], settings, dataset.series)
            for dataset in self.scored
        }
        raise_all(self._misfits())

    def warm_start(self) -> None:
        prefixes: list[str] = listed(self.settings.initial_variables)
        warm_start(self.experiment.model, prefixes[0] if prefixes else None)

    def read_data(self, *, streams_too: bool) -> None:
        """Shows the parts every example. Streamed training data only on request: it may be huge."""
        model = self.experiment.model
        jobs = [(plan, d) for plan, d in self.training_plans if streams_too or not d.streaming]
        jobs += [(evaluation.plans[0], d) for d, evaluation in self._evaluations.items()]
        errors = []
        for plan, dataset in jobs:
            quiet = Plan(model, plan.roots, Context.EVAL)
            try:
                for batch in dataset.inference_batches(_CHECKING, ()):
                    run = Run(quiet, batch)
                    for part in quiet.parts:
                        part.check_data(run)
            except UserError as error:
                errors.append(self.experiment.located(error, dataset))
        raise_all(errors)

    def fingerprints(self) -> dict[str, dict[str, str]]:
        """Of the data that training and validation read."""
        datasets = [dataset for _, dataset in self.training_plans] + self.settings.val_datasets
        return {dataset.name: dataset.fingerprint() for dataset in dict.fromkeys(datasets)}

    def _misfits(self) -> Iterator[UserError]:
        experiment = self.experiment
        for plan, dataset in self.training_plans:
            for name, part in plan.series().items():
                if name not in dataset.series:
                    cause = f"reads {name}, which the dataset {dataset.name} lacks"
                    fix = suggest(name, dataset.series)
                    yield experiment.located(UserError(cause, fix, key="data_id"), part)
            if not (dataset.batching or self.rig.batching):
                fix = f"add it, or give [{dataset.name}] a batching"
                yield experiment.configuration.main.error(None, "lacks the key batch_size", fix)
        plans = (
            own for t in experiment.trainers for own, _ in t.plans(experiment.model, LAST_STEP)
        )
        updated = {parameter for plan in plans for parameter in plan.parameters.values()}
        for part in experiment.model.parts:
            try:
                part.check_updates(updated)
            except UserError as error:
                yield experiment.located(error, part)
        for factory, optimizer in self.rig.optimizers.items():
            try:
                optimizer.check()
            except UserError as error:
                yield experiment.located(error, factory)
            if isinstance(optimizer.schedule, Plateau) and not self.settings.val_dataset:
                cause = "lr waits for a plateau, which shows only in validation"
                yield experiment.located(UserError(cause, "add a val_dataset"), factory)
        for dataset, evaluation in self._evaluations.items():
            try:
                evaluation.check(dataset)
            except UserError as error:
                yield experiment.located(error, dataset)
        yield from self._unscorable()

    def _unscorable(self) -> Iterator[UserError]:
        settings = self.settings
        available = {key for e in self._evaluations.values() for key in e.score_keys()}
        main_key, _ = settings.main_metric()
        for metric in settings.metrics:
            if self._evaluations and metric.key not in available and metric.key != main_key:
                log.warning("%s is skipped: no runner or no dataset has its series", metric.key)
        for dataset in settings.val_datasets[-1:]:
            if main_key not in self._evaluations[dataset].score_keys():
                yield self.experiment.configuration.main.error(
                    "evaluation",
                    f"the main metric {main_key} cannot be computed on {dataset.name}",
                    "end evaluation with a runner's output and a series of that dataset",
                )
