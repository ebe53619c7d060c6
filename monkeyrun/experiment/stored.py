"""A model that has been trained, given by its INI file or its directory."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from monkeyrun.config.builder import Assets
from monkeyrun.config.schema import Schema
from monkeyrun.dataset import Dataset
from monkeyrun.errors import Location, UserError
from monkeyrun.experiment import early_checks
from monkeyrun.experiment.configuration import Configuration, Overrides
from monkeyrun.experiment.experiment import INFERENCE_KEYS, SCHEMA, Experiment, check_configuration
from monkeyrun.training.directory import OutputDirectory
from monkeyrun.training.evaluation import Evaluation, write_outputs
from monkeyrun.training.settings import listed
from monkeyrun.training.weights import Checkpoint

log = logging.getLogger(__name__)


class StoredModel:
    """An INI file that a user names is code, as a script is. One in a directory is only data."""

    def __init__(
        self, path: str | Path, overrides: Overrides | None = None, trust_code: bool = False
    ) -> None:
        path = Path(path)
        self.trusted = trust_code or not path.is_dir()
        ini = _ini_in(path) if path.is_dir() else path
        self.configuration = Configuration.read(ini, overrides, continuing=not path.is_dir())
        output = path if path.is_dir() else str(self.configuration.main.get("output"))
        self.directory = OutputDirectory(output)

    @property
    def threads(self) -> int | None:
        threads = self.configuration.main.get("num_threads")
        return threads if isinstance(threads, int) and threads > 0 else None

    def may_write(self, path: str) -> bool:
        """Outside itself, a directory makes only new files, and none that could run by itself."""
        target = Path(path).resolve()
        if self.trusted or target.is_relative_to(self.directory.path.resolve()):
            return True
        hidden = any(name.startswith(".") for name in target.parts)
        return not (target.is_file() or hidden or target.suffix in (".py", ".pth"))

    def build(
        self,
        device: torch.device,
        more_keys: Iterable[str] = (),
        more_errors: Iterable[UserError] = (),
    ) -> Experiment:
        """The runners, and what `more_keys` of `[main]` lead to. No weights are loaded yet."""
        keys = {*INFERENCE_KEYS, *more_keys}
        stored = self.directory.stored_assets()
        builder = check_configuration(
            self.configuration, SCHEMA, keys, stored, trusted=self.trusted, more_errors=more_errors
        )
        return Experiment(self.configuration, builder, keys, device)

    def load(self, experiment: Experiment, prefix: str | None = None) -> Experiment:
        checkpoint = Checkpoint.read(
            prefix or self.directory.default_checkpoint(), experiment.model
        )
        checkpoint.load(experiment.model)
        log.info("loaded %s", checkpoint.path)
        return experiment


def _ini_in(directory: Path) -> Path:
    OutputDirectory(directory).stored_assets()  # a newer format is refused before its INI is read
    for name in ("resolved.ini", "experiment.ini"):
        if (directory / name).is_file():
            return directory / name
    fix = "name an experiment's INI file, or the directory that it has written"
    raise UserError("there is no experiment here", fix, where=Location(str(directory)))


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


def evaluate(
    stored: StoredModel, given: Datasets | None, device: torch.device
) -> list[tuple[str, dict[str, float]]]:
    """Runs, writes and scores the given datasets, or else the experiment's own."""
    configuration = stored.configuration
    own = (
        []
        if given
        else ["test_datasets" if configuration.main.get("test_datasets") else "val_dataset"]
    )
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
        scores.append((dataset.name, results.scores))
    return scores
