"""The objects that a configuration describes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import torch

from monkeyrun.compat.names import advice
from monkeyrun.config.builder import Assets, Builder, locate
from monkeyrun.config.checker import Checker
from monkeyrun.config.schema import Schema
from monkeyrun.errors import UserError, raise_all
from monkeyrun.experiment.configuration import Configuration
from monkeyrun.graph import Model
from monkeyrun.graph.model import PartError
from monkeyrun.trainers.base_trainer import Trainer
from monkeyrun.training.evaluation import Member
from monkeyrun.training.settings import DEFAULT_SEED, Settings, listed

SCHEMA = Schema(Settings)

INFERENCE_KEYS = (
    *("output", "runners", "evaluation", "postprocess", "random_seed", "num_threads", "precision"),
    *("batch_size", "batching", "inference_batch_size"),
)
"""The keys of `[main]` that a trained model needs."""


def check_configuration(
    configuration: Configuration,
    schema: Schema,
    keys: Collection[str],
    stored: Assets,
    *,
    trusted: bool = True,
    training: bool = False,
    more_errors: Iterable[UserError] = (),
) -> Builder:
    """Raises all errors that show without building, with `more_errors`, in the file's order."""
    checker = Checker(
        configuration.resolved,
        trusted=trusted,
        training=training,
        stored_vocabularies=stored.vocabularies,
        stored_files=stored.files,
        advice=advice,
    )
    checker.check(configuration.main, schema, keys)
    errors = [*checker.errors, *more_errors]
    raise_all(sorted(errors, key=lambda error: (error.where and error.where.line) or 0))
    seed = configuration.main.get("random_seed", DEFAULT_SEED)
    return Builder(checker, seed if isinstance(seed, int) else DEFAULT_SEED, stored)


class Experiment:
    """What some `keys` of a checked `[main]` lead to: the settings, and the model behind them."""

    def __init__(
        self,
        configuration: Configuration,
        builder: Builder,
        keys: Collection[str],
        device: torch.device,
    ) -> None:
        self.configuration = configuration
        self.builder = builder
        self.settings = settings = Settings(**builder.arguments(configuration.main, SCHEMA, keys))
        self.trainers: list[Trainer] = listed(settings.trainer)
        self.runners = settings.all_runners
        raise_all(self._clashes())
        roots = [root for trainer in self.trainers for root in trainer.roots()]
        roots += [runner.part for runner in self.runners]
        try:
            self.model = Model(
                [*roots, *(settings.visualize_embeddings or ())],
                seed=settings.random_seed,
                device=device,
                precision=settings.precision,
            )
        except PartError as error:
            raise self.located(error, error.part) from error

    @property
    def member(self) -> Member:
        return Member(self.model, self.runners)

    def located(self, error: UserError, built: object) -> UserError:
        """The error, placed in the section that built the object."""
        return locate(error, self.builder.section_of(built) or self.configuration.main)

    @contextmanager
    def blaming(self, built: object) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise self.located(error, built) from error

    def _clashes(self) -> Iterator[UserError]:
        main = self.configuration.main
        if not self.runners:
            yield main.error("runners", "runners is empty", "list at least one")
        series = [runner.output_series for runner in self.runners]
        for name in (name for name in series if series.count(name) > 1):
            yield main.error("runners", f"two runners produce {name}", "change an output_series")
        distinct = {(m.key, m.reference, id(m.evaluator)) for m in self.settings.metrics}
        keys = [key for key, _, _ in distinct]
        for key in (key for key in keys if keys.count(key) > 1):
            fix = "give one of the evaluators a section with another name"
            yield main.error("evaluation", f"two scores would be reported as {key}", fix)
