"""Preprocessors, which map one item, and postprocessors, which map a list of a runner's outputs."""
