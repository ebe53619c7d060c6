"""What a run's directory says about how it went."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monkeyrun.config.document import read_document
from monkeyrun.config.values import render
from monkeyrun.config.variables import expand_variables
from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.training import tensor_file
from monkeyrun.training.weights import find_checkpoint

_INCIDENTAL = ("main.output", "main.name", "main.random_seed")


@dataclass(frozen=True)
class Record:
    """`scores` are those of the best validation and of the test sets.

    `curve` is the main `metric` at each validated step.
    """

    folder: Path
    settings: dict[str, str]
    scores: dict[str, float]
    metric: str
    curve: dict[int, float]
    seconds: float
    is_finished: bool


def read_records(folders: Iterable[str | Path]) -> list[Record]:
    """Each folder is a run, or holds runs as a sweep's does, or both."""
    runs: dict[Path, Path] = {}
    for folder in map(Path, folders):
        own = folder / "metrics.jsonl"
        found = sorted(folder.glob("*/metrics.jsonl"))
        if own.exists():  # a sweep's runs may lie in it, and so may those that were set aside
            found = [own, *(path for path in found if path.with_name("sweep.log").exists())]
        if not found:
            fix = "name output directories, or a folder of them"
            raise UserError("there is no run here", fix, where=Location(str(folder)))
        runs |= {path.parent.resolve(): path.parent for path in found}
    return [_read(folder) for folder in runs.values()]


def _read(folder: Path) -> Record:
    settings = {
        name: render(entry.value)
        for section in expand_variables(read_document(folder / "resolved.ini"))
        for key, entry in section.entries.items()
        if (name := f"{section.name}.{key}") not in _INCIDENTAL
    }
    rows = _rows(folder / "metrics.jsonl")
    # Of several validation sets, the last chooses the best model.
    validations = {row["step"]: _scores(row) for row in rows if row["kind"] == "val"}
    checkpoint = find_checkpoint(folder / "variables.data.best")
    header = tensor_file.read_header(checkpoint) if checkpoint else {}
    best = validations.get(header.get("step"), {})
    metric = next((key for key in reversed(best) if best[key] == header["score"]), "")
    scores = {f"val {key}": best[key] for key in _shown(best, metric)}
    tests = [row for row in rows if row["kind"] == "test"]
    for row in tests:
        name, own = row["dataset"] if len(tests) > 1 else "test", _scores(row)
        scores |= {f"{name} {key}": own[key] for key in _shown(own, metric)}
    return Record(
        folder,
        settings,
        scores,
        metric,
        {step: own[metric] for step, own in validations.items() if metric in own},
        rows[-1]["seconds"] if rows else 0.0,
        find_checkpoint(folder / "variables.data.final") is not None,
    )


def _rows(path: Path) -> list[dict[str, Any]]:
    lines = list(read_lines(path))
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows.append(json.loads(line))
        except ValueError:
            if number < len(lines):  # the last one may be being written
                raise UserError("this is not JSON", where=Location(str(path), number)) from None
    return rows


def _scores(row: dict[str, Any]) -> dict[str, float]:
    return {key: value for key, value in row.items() if "/" in key and value is not None}


def _shown(scores: dict[str, float], metric: str) -> list[str]:
    """The evaluators' scores. Runners' losses would crowd the table, unless one is the metric."""
    losses = ("xent", "loss", "mse", "beam_search_score")
    return [key for key in scores if key == metric or not key.endswith(losses)]
