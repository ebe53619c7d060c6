"""Checks for anyone's parts. `docs/own-parts.md` shows them at work."""

from monkeyrun.testing.checks import check_part

__all__ = ["check_part"]
