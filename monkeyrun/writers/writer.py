"""What a writer is."""

from collections.abc import Callable, Sequence
from typing import Any

Writer = Callable[[str, Sequence[Any]], None]
"""Any function of a path and all the items of a series is a writer."""
