"""Annotations for numbers with a valid range. An INI's values are held against them."""

import math
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Bounds:
    """From `low` up to, but not including, `high`."""

    low: float
    high: float
    description: str


Size = Annotated[int, Bounds(1, 2**16 + 1, "a size from 1 to 65536")]
Depth = Annotated[int, Bounds(0, 1001, "a number of layers from 0 to 1000")]
Count = Annotated[int, Bounds(1, 2**63, "a whole number from 1 up")]
Natural = Annotated[int, Bounds(0, 2**63, "a whole number from 0 up")]
Rate = Annotated[float, Bounds(0, 1, "a number from 0 up to, but not including, 1")]
Weight = Annotated[float, Bounds(0, math.inf, "a number from 0 up")]
Positive = Annotated[float, Bounds(math.ulp(0), math.inf, "a number above 0")]
