"""Word alignments as matrices."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError

_LINK = re.compile(r"(\d+)[-:](\d+)(?:/((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))?")


@dataclass(frozen=True)
class WordAlignmentPreprocessor:
    """A matrix (target_len, source_len) of links such as `2-3`, `2:3` or `2-3/0.5`, source first.

    Links out of range are dropped. With `normalize`, a row that has any sums to 1.
    """

    source_len: int
    target_len: int
    dtype: type = np.float32
    normalize: bool = True
    zero_based: bool = True

    def __call__(self, sentence: Sequence[str]) -> NDArray[Any]:
        matrix = np.zeros((self.target_len, self.source_len))
        for token in sentence:
            if not (link := _LINK.fullmatch(token)):
                raise UserError(f"{token!r} is not a link", "write it as 2-3, 2:3 or 2-3/0.5")
            source, target = (int(index) - (not self.zero_based) for index in link.group(1, 2))
            if 0 <= source < self.source_len and 0 <= target < self.target_len:
                matrix[target, source] = float(link[3] or 1)
        if self.normalize:
            sums = matrix.sum(1, keepdims=True)
            matrix /= np.where(sums > 0, sums, 1)
        return matrix.astype(self.dtype)
