"""What a `ProbeRunner` has found, as a table, a CSV file and a plot."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monkeyrun.errors import UserError
from monkeyrun.experiment.figures import plot, table
from monkeyrun.files import write_text
from monkeyrun.runners import ProbeRunner, Runner

log = logging.getLogger(__name__)

_COLUMNS = {"accuracy": "", "control": "_control", "selectivity": "_selectivity"}


class ProbeReport:
    """`columns` has, in per cent, a number for each layer."""

    def __init__(self, runner: ProbeRunner, dataset: str, scores: Mapping[str, float]) -> None:
        self.series, self.dataset = runner.output_series, dataset
        self.layers = range(len(runner.part.probes))
        keys = {
            name: [f"{self.series}/layer{layer}{ending}" for layer in self.layers]
            for name, ending in _COLUMNS.items()
        } | {"baseline": [f"{self.series}/baseline" for _ in self.layers]}
        self.columns = {
            name: [100 * scores[key] for key in own]
            for name, own in keys.items()
            if own[0] in scores
        }

    def _rows(self, digits: int) -> list[list[str]]:
        numbers = zip(self.layers, *self.columns.values(), strict=True)
        rows = ([str(layer), *(f"{n:.{digits}f}" for n in own)] for layer, *own in numbers)
        return [["layer", *self.columns], *rows]

    def as_text(self) -> str:
        rows = table(self._rows(1), right_aligned=range(len(self.columns) + 1))
        return f"{self.series} of {self.dataset}, in per cent:\n{rows}"

    def write(self, folder: Path) -> None:
        stem = folder / re.sub(r"[^\w.-]", "_", f"probes.{self.series}.{self.dataset}")
        write_text(f"{stem}.csv", "".join(",".join(row) + "\n" for row in self._rows(3)))
        try:
            self._draw(f"{stem}.png")
            log.info("wrote %s.csv and %s.png", stem, stem)
        except UserError as error:
            log.warning("wrote %s.csv, but no plot: %s", stem, error)

    def _draw(self, path: str) -> None:
        panels = [name for name in ("accuracy", "selectivity") if name in self.columns]
        with plot(path, len(panels)) as (figure, all_axes):
            figure.suptitle(f"Probes of {self.series}, on {self.dataset}")
            for name, axes in zip(panels, all_axes, strict=True):
                axes.plot(self.layers, self.columns[name], marker="o", label="probe")
                axes.set(xlabel="layer", ylabel=f"{name} (%)", xticks=self.layers)
                axes.grid(alpha=0.3)
            if baseline := self.columns.get("baseline"):
                all_axes[0].axhline(baseline[0], color="gray", ls="--", label="most frequent tag")
                all_axes[0].legend()


def probe_reports(
    runners: Sequence[Runner[Any]], dataset: str, scores: Mapping[str, float]
) -> list[ProbeReport]:
    """One for each `ProbeRunner` that has scores."""
    probing = (runner for runner in runners if isinstance(runner, ProbeRunner))
    reports = (ProbeReport(runner, dataset, scores) for runner in probing)
    return [report for report in reports if report.columns]
