"""Runs side by side: a table, a CSV file and a plot."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from statistics import fmean, stdev

from monkeyrun.experiment.figures import plot, table
from monkeyrun.files import write_text
from monkeyrun.study.records import Record

_MOST_KEYS = 6


class Comparison:
    """Runs that differ in the seed alone are one row."""

    def __init__(self, records: Sequence[Record]) -> None:
        keys = dict.fromkeys(key for record in records for key in record.settings)
        self.keys = [key for key in keys if len({r.settings.get(key) for r in records}) > 1]
        self.scores = list(dict.fromkeys(name for record in records for name in record.scores))
        # An unfinished run would pull a mean down unseen, so it has a row of its own.
        self.groups: dict[tuple[str, ...], list[Record]] = {}
        for record in records:
            values = (record.settings.get(key, "") for key in self.keys)
            state = "" if record.is_finished else "unfinished"
            self.groups.setdefault((*values, state), []).append(record)

    def _statistics(self, group: Sequence[Record]) -> list[tuple[float | None, float | None]]:
        """The mean and the standard deviation of each score, and of the seconds."""
        columns = [[r.scores[name] for r in group if name in r.scores] for name in self.scores]
        columns.append([record.seconds for record in group])
        return [(fmean(c) if c else None, stdev(c) if len(c) > 1 else None) for c in columns]

    def as_text(self) -> str:
        by_name = len(self.keys) > _MOST_KEYS
        rows = [[*(["run"] if by_name else self.keys), "runs", *self.scores, "seconds"]]
        for (*values, state), group in self.groups.items():
            *scores, (seconds, _) = self._statistics(group)
            cells = [" ± ".join(f"{n:.4g}" for n in pair if n is not None) for pair in scores]
            values = [str(group[0].folder)] if by_name else values
            shown = [value if len(value) <= 40 else f"...{value[-37:]}" for value in values]
            rows.append([*shown, f"{len(group)} {state}", *cells, f"{seconds:.0f}"])
        return table(rows) + f"\n{len(self.keys)} settings differ: --csv lists them" * by_name

    def write_csv(self, path: str) -> None:
        text = io.StringIO()
        writer = csv.writer(text)
        numbers = (n + ending for n in (*self.scores, "seconds") for ending in ("", " deviation"))
        writer.writerow(map(_as_text, [*self.keys, "state", "runs", *numbers]))
        for labels, group in self.groups.items():
            statistics = (number for pair in self._statistics(group) for number in pair)
            writer.writerow([*map(_as_text, labels), len(group), *statistics])
        write_text(path, text.getvalue())

    def write_plot(self, path: str) -> None:
        """Each run's main metric by step, in the colour of its row."""
        with plot(path) as (_, (axes,)):
            lines, labels = [], []
            for index, (values, group) in enumerate(self.groups.items()):
                for record in group:
                    style = {"color": f"C{index}", "marker": "."}
                    (line,) = axes.plot(list(record.curve), list(record.curve.values()), **style)
                lines.append(line)
                settings = (
                    f"{key}={value:.40}" for key, value in zip(self.keys, values, strict=False)
                )
                is_short = 0 < len(self.keys) <= _MOST_KEYS
                labels.append(", ".join(settings) if is_short else group[0].folder.name)
            metrics = dict.fromkeys(r.metric for group in self.groups.values() for r in group)
            axes.set(xlabel="step", ylabel=", ".join(filter(None, metrics)))
            axes.legend(lines, labels, fontsize="small")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    cell = cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
    is_number = re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", cell)
    return f"'{cell}" if cell.lstrip()[:1] in tuple("=+-@") and not is_number else cell
