"""The compiled CPU kernels, and the Python that allocates for them and calls them."""

from monkeyrun.nn.native.library import instruction_set

__all__ = ["instruction_set"]
