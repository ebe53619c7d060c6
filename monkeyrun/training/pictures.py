"""Heat maps with labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from monkeyrun.runners.base_runner import Picture

_CELL = 22
_MAX_CELLS = 120
_MAX_LABEL = 32
_POSITIVE, _NEGATIVE = np.array([8, 81, 156]), np.array([203, 24, 29])


def draw(picture: Picture) -> NDArray[np.uint8]:
    """(height, width, 3): blue for positive values and red for negative, darkest at the largest."""
    values = np.nan_to_num(picture.values[:_MAX_CELLS, :_MAX_CELLS])[..., None]
    strength = np.abs(values) / max(np.abs(values).max(initial=0), 1e-30)
    colours = 255 + strength * (np.where(values < 0, _NEGATIVE, _POSITIVE) - 255)
    grid = Image.fromarray(colours.astype(np.uint8).repeat(_CELL, 0).repeat(_CELL, 1))
    rows = _labels(picture.rows[:_MAX_CELLS], grid.height, flush_right=True)
    columns = _labels(picture.columns[:_MAX_CELLS], grid.width, flush_right=False)
    columns = columns.transpose(Image.Transpose.ROTATE_90)
    size = rows.width + grid.width, columns.height + grid.height
    image = Image.new("RGB", size, "white")
    image.paste(grid, (rows.width, columns.height))
    image.paste(rows, (0, columns.height))
    image.paste(columns, (rows.width, 0))
    return np.asarray(image)


def _labels(labels: Sequence[str], height: int, flush_right: bool) -> Image.Image:
    """A strip with one label beside each cell."""
    font = ImageFont.load_default(14)
    labels = [" ".join(label.split())[:_MAX_LABEL] for label in labels]
    width = 12 + int(max(map(font.getlength, labels), default=0))
    strip = Image.new("RGB", (width, height), "white")
    x, anchor = (width - 6, "rm") if flush_right else (6, "lm")
    for index, label in enumerate(labels):
        ImageDraw.Draw(strip).text((x, (index + 0.5) * _CELL), label, "black", font, anchor)
    return strip
