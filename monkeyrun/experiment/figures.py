"""Tables for a terminal, and plots for a file."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from monkeyrun.errors import UserError, import_extra
from monkeyrun.files import write_atomically


def table(rows: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> str:
    """Columns padded with spaces."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if index in right_aligned else str.ljust for index in range(len(widths))]
    cells = (zip(pads, row, widths, strict=True) for row in rows)
    return "\n".join("  ".join(pad(c, width) for pad, c, width in row).rstrip() for row in cells)


@contextmanager
def plot(path: str, panels: int = 1) -> Iterator[tuple[Any, Any]]:
    """A matplotlib figure and a row of axes, saved after the block. `$x$` in a label stays text."""
    figures = import_extra("matplotlib.figure", "plot")
    with import_extra("matplotlib", "plot").rc_context({"text.parse_math": False}):
        figure = figures.Figure(figsize=(8, 5 if panels == 1 else 3.5), layout="constrained")
        yield figure, figure.subplots(1, panels, squeeze=False)[0]
        try:
            with write_atomically(path) as file:
                figure.savefig(file, format=path.rpartition(".")[2])
        except ValueError as error:
            raise UserError(f"cannot write {path}: {error}") from None
