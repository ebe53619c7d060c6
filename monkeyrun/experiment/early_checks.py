"""The errors about data and `[main]` that show in the INI's text, before any corpus is read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from monkeyrun.config.document import Section
from monkeyrun.config.values import Value, atoms
from monkeyrun.dataset import load
from monkeyrun.errors import UserError, suggest
from monkeyrun.experiment.configuration import Configuration
from monkeyrun.training.period import Period
from monkeyrun.training.weights import find_checkpoint, no_checkpoint

_DATA_KEYS = ("train_dataset", "val_dataset", "test_datasets", "trainer")
_BORROWING_KEYS = ("embeddings_source", "embedded_sequence", "reuse")


def _strings(value: Value) -> list[str]:
    return [atom for atom in atoms(value) if isinstance(atom, str)]


def _is_dataset(section: Section) -> bool:
    return section.has_class("dataset.load")


def data_paths(sections: Iterable[Section]) -> Iterator[tuple[Section, list[str]]]:
    """For each series that those sections read from files, its paths or globs."""
    for section in filter(_is_dataset, sections):
        entries = section.get("data")
        for entry in entries if isinstance(entries, list | tuple) else ():
            has_reader = isinstance(entry, tuple) and _strings(entry) != atoms(entry)
            if paths := _strings(entry[0] if isinstance(entry, tuple) and has_reader else entry):
                yield section, paths


def missing_files(sections: Iterable[Section]) -> Iterator[UserError]:
    """The data files of those sections that are absent, unreadable or empty."""
    for section, paths in data_paths(sections):
        for error in load(section.name, ["files"], [paths]).problems():
            cause = f"{error.where}: {error.cause}" if error.where else error.cause
            yield section.error("data", cause, error.fix)


def unknown_series(configuration: Configuration) -> Iterator[UserError]:
    """The series that parts or the main metric name, and that nothing in the file provides."""
    main = configuration.main
    datasets = list(filter(_is_dataset, configuration.sections_behind(_DATA_KEYS)))
    named = [configuration.resolved.target(r)[0] for r in main.references("train_dataset")]
    if not datasets or any(section not in datasets for section in named):
        return  # a user's own function makes the data, and the series show only once it has
    known = {name for section in datasets for name in _strings(section.get("series"))}
    sections = configuration.sections_behind(["trainer", "runners"], skip=_BORROWING_KEYS)
    for section in sections:
        for key in ("data_id", "data_ids"):
            for name in (name for name in _strings(section.get(key)) if name not in known):
                yield section.error(key, f"no dataset has the series {name}", suggest(name, known))
    produced = {name for s in sections for name in _strings(s.get("output_series"))}
    produced.update(_strings(main.get("postprocess")))
    evaluation = main.get("evaluation")
    if main.references("val_dataset") and isinstance(evaluation, list) and evaluation:
        for output in _strings(evaluation[-1])[:1]:
            if output not in produced and output.rpartition(".rank")[0] not in produced:
                cause = f"no runner produces {output}, the series of the main metric"
                yield main.error("evaluation", cause, suggest(output, produced))
        for reference in _strings(evaluation[-1])[1:]:
            if reference not in known:
                cause = f"no dataset has the series {reference}"
                yield main.error("evaluation", cause, suggest(reference, known))


def missing_checkpoints(configuration: Configuration) -> Iterator[UserError]:
    """Those of a warm start."""
    main = configuration.main
    keys = [(s, "load_checkpoint") for s in configuration.sections_behind(["trainer", "runners"])]
    if prefixes := _strings(main.get("initial_variables")):
        keys = [(main, "initial_variables")]
    if len(prefixes) > 1:
        yield main.error("initial_variables", "training starts from one checkpoint", "name one")
    for section, key in keys:
        for prefix in _strings(section.get(key)):
            if find_checkpoint(prefix) is None:
                error = no_checkpoint(prefix)
                yield section.error(key, f"{key}: {error.cause}", error.fix)


def unfit_for_training(main: Section) -> Iterator[UserError]:
    for key in ("trainer", "train_dataset"):
        if not main.get(key):
            yield main.error(key, f"lacks the key {key}", f"add {key}=<section>")
    if all(main.get(key) is None for key in ("epochs", "max_steps", "patience")):
        yield main.error(None, "lacks the key epochs", "add it, or max_steps or patience")
    if main.get("patience") is not None and not main.get("val_dataset"):
        yield main.error("patience", "patience counts validations", "add a val_dataset")
    for key in ("logging_period", "validation_period", "checkpoint_period"):
        if isinstance(length := main.get(key), str):
            try:
                Period(length)
            except UserError as error:
                yield main.error(key, f"{key}: {error.cause}", error.fix)
