"""One part of a stored run, with the way in which that run read its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from monkeyrun import trust
from monkeyrun.dataset import Batch, Dataset
from monkeyrun.errors import UserError, suggest
from monkeyrun.experiment.configuration import Overrides
from monkeyrun.experiment.experiment import Experiment
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.files import StoredCopy, read_folder
from monkeyrun.graph import Context, Model, Part, Plan
from monkeyrun.graph.fingerprint import fingerprint
from monkeyrun.model.stateful import Layered, Stateful


class Excerpt:
    """`files` make a run's directory without weights, from which the same part can be built."""

    def __init__(self, directory: str, name: str, *, random_init: bool, trust_code: bool) -> None:
        if not Path(directory).is_dir():
            fix = "name the output directory of a finished run"
            raise UserError(f"there is no directory {directory}", fix, key="directory")
        # A twin's values follow the new experiment's seed. A stored copy may be inside a twin.
        is_random = random_init or isinstance(directory, StoredCopy)
        seeds = [f"random_seed={int(torch.randint(2**31, ()))}"] * is_random
        # A directory that is not trusted itself cannot vouch for one inside it.
        stored = StoredModel(directory, Overrides(seeds), trust_code and trust.is_trusted())
        experiment = stored.build(torch.device("cpu"), ["trainer", "train_dataset"])
        self.part = _find(experiment, name)
        if isinstance(directory, StoredCopy):
            self.files = read_folder(directory)
        else:
            self.files = stored.directory.manifest.compose(experiment.builder)
            self.files["resolved.ini"] = stored.configuration.resolved.render().encode()
            if not random_init:
                stored.load(experiment)
        self.fingerprint = fingerprint(sorted(self.files.items()))
        self.model = Model([self.part])
        inputs = list(Plan(self.model, [self.part], Context.PREDICT).series())
        self._template = _dataset_with(inputs, experiment)
        self.sources = self._template.sources(inputs)

    def parse(self, series: str, line: str) -> Any:
        with suppress(UserError):  # a user's own reader can read only files
            if not self._template.reads_named_files(series):
                return self._template.parse(series, line)
        return line.split()

    def batch_of(self, items: Mapping[str, Sequence[Any]]) -> Batch:
        return self._template.with_items(items).first(max(map(len, items.values())))


def encoders_of(experiment: Experiment) -> dict[str, Part]:
    """The parts that have states or an output, by their names and by those of their sections."""
    named = {part.name: part for part in experiment.model.parts} | experiment.builder.built
    return {
        name: part
        for name, part in named.items()
        if isinstance(part, Stateful | Layered) and part in experiment.model.parts
    }


def _find(experiment: Experiment, name: str) -> Part:
    encoders = encoders_of(experiment)
    if name not in encoders:
        cause = f"the run in {experiment.configuration.path.parent} has no encoder {name}"
        raise UserError(cause, suggest(name, encoders), key="part")
    return encoders[name]


def _dataset_with(series: Sequence[str], experiment: Experiment) -> Dataset:
    plans = (plan for t in experiment.trainers for plan in t.plans(experiment.model, 0))
    for dataset in (experiment.settings.train_dataset, *(own for _, own in plans)):
        if dataset is not None and set(series) <= set(dataset.series):
            return dataset
    fix = "add a train_dataset to its INI; the files need not exist"
    raise UserError(f"the run does not say how to read {', '.join(series)}", fix, key="directory")
