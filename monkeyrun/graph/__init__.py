"""An experiment is a graph of parts. A model owns them, a plan selects them, a run feeds them."""

from monkeyrun.graph.model import Model
from monkeyrun.graph.part import Context, Part
from monkeyrun.graph.plan import Plan
from monkeyrun.graph.run import Run, once_per_batch

__all__ = ["Context", "Model", "Part", "Plan", "Run", "once_per_batch"]
