"""Writes docs/reference.md from the constructors, and pins what is new in the public surface."""

import inspect
from pathlib import Path

from monkeyrun.config.schema import Schema
from monkeyrun.config.typecheck import describe
from monkeyrun.evaluators.evaluator import Evaluator
from monkeyrun.experiment.evaluate import Datasets
from monkeyrun.graph.part import PartSettings
from monkeyrun.training.settings import Settings
from public_surface import PINNED, broken, default, ini_names, surface

PAGE = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """\
# Reference

Every class, function and object that an INI file may name, with its keys. A key without a
default is required, but for `name`, which is the section's. `scripts/write_reference.py` writes
this page from the code.
"""


# A function with such a parameter is called on the data, and has no keys.
ARGUMENTS_OF_CALLS = {"sentence", "sentences", "items", "hypothesis", "x"}


def cell(value: object) -> str:
    return "" if value is inspect.Parameter.empty else f"`{default(value)}`"


def entry(title: str, item: object) -> str:
    is_plain = inspect.isfunction(item) and "<locals>" not in item.__qualname__
    if is_plain and not ARGUMENTS_OF_CALLS.isdisjoint(Schema(item).own):
        text = inspect.getdoc(item).removesuffix(" Name it without a section.")
        return f"### {title}\n\n{text}\n\nName it without a section.\n"
    if not (inspect.isclass(item) or inspect.isfunction(item)) or "<locals>" in item.__qualname__:
        reported = f", reported as `{item.name}`" if isinstance(item, Evaluator) else ""
        return f"### {title}\n\nReady-made{reported}: name it without a section.\n"
    text = f"### {title}\n\n{inspect.getdoc(item) or ''}\n"
    rows = [
        f"| `{key}` | {describe(p.annotation)} | {cell(p.default)} |\n"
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
    for path, item in ini_names().items():
        if package != (package := path.partition(".")[0]):
            texts.append(f"## {package}\n")
        texts.append(entry(f"`{path}`", item))
    return "\n".join(texts)


if __name__ == "__main__":
    if lost := broken(PINNED.read_text().splitlines()):
        raise SystemExit("\n".join(["Users rely on these, which the code no longer keeps:", *lost]))
    PAGE.write_text(page())
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
