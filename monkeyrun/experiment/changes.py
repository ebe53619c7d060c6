"""What may differ between a run and the configuration that resumes it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from monkeyrun.config.builder import Assets
from monkeyrun.config.values import Atom, map_atoms, render
from monkeyrun.errors import UserError, raise_all
from monkeyrun.experiment.configuration import Configuration
from monkeyrun.experiment.experiment import SCHEMA

log = logging.getLogger(__name__)

# The keys of [main] that decide what is learnt, and which checkpoints count as the best.
_BINDING = (
    *("trainer", "train_dataset", "batch_size", "batching", "train_start_offset", "random_seed"),
    *("precision", "val_dataset", "runners", "evaluation", "postprocess", "minimize_metric"),
    *("save_n_best", "weight_average"),
)
_FREE = ("lr", "outputs", "load_checkpoint", "save_checkpoint", "export_metrics")
_FIX = "undo the change, or start a new run, with initial_variables to keep the weights"


def identity(
    configuration: Configuration, data: Mapping[str, Mapping[str, str]], assets: Assets
) -> dict[str, Any]:
    """What a resumable state records of its experiment."""
    binding = {("main", key) for key in _BINDING if key in configuration.main.entries}
    for section in configuration.sections_behind(_BINDING, skip=_FREE):
        loose = (*_FREE, "directory") if section.has_class("model.cache.Cached") else _FREE
        binding |= {(section.name, key) for key in section.entries if key not in loose}
    fixed: dict[str, str] = {}
    free: dict[str, str] = {}
    for section in (configuration.main, *configuration.sections_behind(SCHEMA.keys)):
        for key, entry in section.entries.items():
            # Data may move. Its fingerprints tell whether it is the same.
            value = map_atoms(_without_paths, entry.value) if key == "data" else entry.value
            kind = fixed if (section.name, key) in binding else free
            kind[f"{section.name}.{key}"] = render(value)
    series = {f"{name}.{s}": mark for name, marks in data.items() for s, mark in marks.items()}
    words = {path: vocabulary.fingerprint for path, vocabulary in assets.vocabularies.items()}
    return {"fixed": fixed, "free": free, "data": series, "vocabularies": words}


def _without_paths(atom: Atom) -> Atom:
    return "..." if isinstance(atom, str) else atom


def check_changes(
    configuration: Configuration, old: Mapping[str, Any], new: Mapping[str, Any]
) -> None:
    """Refuses what would make this another experiment. Data is compared only if `new` has any."""
    errors = []
    for kind in ("fixed", "data"):
        for name, before, after in _differences(old[kind], new[kind]) if new[kind] else ():
            section_name, _, key = name.rpartition(".")
            section = configuration.resolved.sections.get(section_name, configuration.main)
            cause = f"cannot resume: {name} was {before}, and is now {after}"
            if kind == "data":
                cause, key = f"cannot resume: the data of {name} has changed", "data"
            errors.append(UserError(cause, _FIX, where=section.place(key)))
    for path, mark in old.get("vocabularies", {}).items():
        if new["vocabularies"].get(path, mark) != mark:
            cause = f"cannot resume: the vocabulary <{path}> is not the one that the run had"
            fix = "restore run.json and assets/ in the output directory from a copy"
            errors.append(UserError(cause, fix, where=configuration.main.place("output")))
    raise_all(errors)


def log_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    for name, before, after in _differences(old["free"], new["free"]):
        log.info("%s was %s, and is %s from now on", name, before, after)


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield name, old.get(name, "unset"), new.get(name, "unset")
