"""A command-line runner for neural sequence experiments, on PyTorch."""

__version__ = "0.1.0"
