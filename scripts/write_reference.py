"""Writes docs/reference.md from the constructors' signatures and docstrings."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from monkeyrun.config.schema import Schema
from monkeyrun.config.symbols import PACKAGES, resolve
from monkeyrun.config.typecheck import describe
from monkeyrun.config.values import render
from monkeyrun.dataset import BatchingScheme, Dataset
from monkeyrun.decoders.output_projection import OutputProjection
from monkeyrun.evaluators.evaluator import Evaluator
from monkeyrun.experiment.evaluate import Datasets
from monkeyrun.graph.part import Part, PartSettings
from monkeyrun.model.stateful import Layered
from monkeyrun.nn import RNNSpec
from monkeyrun.readers.reader import FileReader
from monkeyrun.runners import Runner
from monkeyrun.trainers.base_trainer import Trainer
from monkeyrun.trainers.objective import Objective
from monkeyrun.training.settings import Settings
from monkeyrun.vocabulary import Vocabulary

PAGE = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """\
# Reference

Every class, function and object that an INI file may name, with its keys. A key without a
default is required, but for `name`, which is the section's. `scripts/write_reference.py` writes
this page from the code.
"""
CLASSES = (Part, Runner, Trainer, Objective, Evaluator, BatchingScheme, RNNSpec)
RESULTS = (Part, Layered, Dataset, Vocabulary, FileReader, OutputProjection)
# Here, every documented function and class is for INI files, but for the plumbing named next.
OPEN = (
    "functions",
    "processors",
    "util",
    "writers",
    "decoders.encoder_projection",
    "trainers.self_",
)
PLUMBING = {"split_at_spaces", "t2t_join", "InitialState", "listed_files_reader", "Selection"}
PLUMBING |= {"BlockingView", "ReversalView", "NgramEvaluator", "Layered"}


def is_for_ini_files(module: str, name: str, item: object) -> bool:
    if name.startswith("_") or name in PLUMBING or inspect.isabstract(item):
        return False
    if not (inspect.isclass(item) or inspect.isfunction(item)):
        return isinstance(item, Evaluator | FileReader) and not module.startswith("dataset")
    if module.startswith(OPEN):
        return item.__module__ == f"monkeyrun.{module}" and bool(item.__doc__ or name[0].isupper())
    if item.__module__ != f"monkeyrun.{module}":
        return False
    if inspect.isclass(item):
        return issubclass(item, CLASSES)
    return Schema(item).result in RESULTS or name in ("beam_search_runner_range", "single_tensor")


def public_names() -> dict[str, object]:
    """Each under its shortest path."""
    found: dict[str, object] = {}
    for package in sorted(PACKAGES):
        top = importlib.import_module(f"monkeyrun.{package}")
        below = pkgutil.iter_modules(getattr(top, "__path__", []) if package != "nn" else [])
        for module in (
            package,
            *(f"{package}.{m.name}" for m in below),
            *["nn.spec"] * (package == "nn"),
        ):
            for name, item in vars(importlib.import_module(f"monkeyrun.{module}")).items():
                if is_for_ini_files(module, name, item):
                    is_short = getattr(top, name, None) is item
                    path = f"{package}.{name}" if is_short else f"{module}.{name}"
                    if not any(p.endswith(f".{name}") and found[p] is item for p in found):
                        found[path] = resolve(path)
    return dict(sorted(found.items()))


def default(value: object) -> str:
    if value is inspect.Parameter.empty:
        return ""
    if not callable(value):
        return f"`{render(value).replace(chr(9), '<tab>')}`"
    module = value.__module__.removeprefix("monkeyrun.")
    return f"`{module}.{value.__name__}`"


def entry(title: str, item: object) -> str:
    if not (inspect.isclass(item) or inspect.isfunction(item)) or "<locals>" in item.__qualname__:
        reported = f", reported as `{item.name}`" if isinstance(item, Evaluator) else ""
        return f"### {title}\n\nReady-made{reported}: name it without a section.\n"
    text = f"### {title}\n\n{inspect.getdoc(item) or ''}\n"
    rows = [
        f"| `{key}` | {describe(p.annotation)} | {default(p.default)} |\n"
        for key, p in Schema(item).own.items()
    ]
    return text + (
        "\n| Key | Value | Default |\n| --- | --- | --- |\n" + "".join(rows) if rows else ""
    )


def page() -> str:
    sections = {
        "`[main]`": Settings,
        "`[main]` of a datasets INI": Datasets,
        "Every part": PartSettings,
    }
    texts = [INTRODUCTION, "## Sections\n", *(entry(*pair) for pair in sections.items())]
    package = None
    for path, item in public_names().items():
        if package != (package := path.partition(".")[0]):
            texts.append(f"## {package}\n")
        texts.append(entry(f"`{path}`", item))
    return "\n".join(texts)


if __name__ == "__main__":
    PAGE.write_text(page())
