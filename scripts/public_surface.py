"""What users may rely on: names for INI files, Python names, and the commands' flags."""

import importlib
import inspect
import pkgutil
import re
from argparse import _SubParsersAction
from enum import EnumType
from inspect import Parameter
from pathlib import Path

from monkeyrun.cli import build_parser
from monkeyrun.config.schema import Schema
from monkeyrun.config.symbols import PACKAGES, resolve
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

PINNED = Path(__file__).parents[1] / "tests/public_surface.txt"
PYTHON_PAGE = Path(__file__).parents[1] / "docs/python.md"
SECTIONS = {"[main]": Settings, "[main] of a datasets INI": Datasets, "every part": PartSettings}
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
PLUMBING |= {"BlockingView", "ReversalView", "NgramEvaluator", "Layered", "OneLayer"}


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


def ini_names() -> dict[str, object]:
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


def python_names() -> dict[str, object]:
    """Those in the table of the manual's page."""
    found = {}
    for module, cell in re.findall(
        r"^\| `(monkeyrun[\w.]*)` \| (.*?) \|", PYTHON_PAGE.read_text(), re.M
    ):
        for name in re.findall(r"`([\w.]+)`", cell):
            found[f"{module}.{name}"] = pkgutil.resolve_name(f"{module}:{name}")
    return found


def default(value: object) -> str:
    """As an INI file would write it."""
    if not callable(value):
        return render(value).replace("\t", "<tab>")
    return f"{value.__module__.removeprefix('monkeyrun.')}.{value.__name__}"


def signature(item: object) -> str:
    """Without annotations. An object that is ready-made has none."""
    if not (inspect.isclass(item) or inspect.isfunction(item)) or isinstance(item, EnumType):
        return ""
    marks = {
        Parameter.VAR_POSITIONAL: "*",
        Parameter.VAR_KEYWORD: "**",
        Parameter.KEYWORD_ONLY: "*:",
    }
    parameters = (
        marks.get(p.kind, "") + p.name + ("" if p.default is p.empty else f"={default(p.default)}")
        for p in inspect.signature(item).parameters.values()
    )
    return f"({', '.join(parameters)})"


def flags() -> list[str]:
    (commands,) = (a for a in build_parser()._actions if isinstance(a, _SubParsersAction))
    lines = []
    for name, parser in commands.choices.items():
        places = [a for a in parser._actions if not a.option_strings]
        metavars = (a.metavar + "=" * (a.nargs in ("?", "*")) for a in places)
        lines.append(f"monkeyrun {name}({', '.join(metavars)})")
        for action in parser._actions:
            spellings = action.option_strings or [action.metavar] * bool(action.choices)
            values = action.choices or ["VALUE" * (action.nargs != 0)]
            lines += [f"monkeyrun {name} {s} {v}".strip() for s in spellings for v in values]
    return lines


def surface() -> list[str]:
    named = SECTIONS | ini_names() | python_names()
    return sorted([*(name + signature(item) for name, item in named.items()), *flags()])


def keeps(new: str, old: str) -> bool:
    """Whether a line of the surface is an older one, at most with optional arguments at its end."""
    if new == old or not (old.endswith(")") and new.startswith(old[:-1])):
        return new == old
    added = new[len(old) - 1 : -1]
    if not old.endswith("()") and not added.startswith(", "):
        return False
    return all(
        "=" in item for item in re.split(r", (?=[*\w:]+(?:=|,|$))", added.removeprefix(", "))
    )


def broken(pinned: list[str]) -> list[str]:
    """The pinned lines that the code no longer keeps."""
    current = surface()
    return [old for old in pinned if not any(keeps(new, old) for new in current)]
