"""Show an experiment's parts, what trains, and the series that it needs.

It works on an INI file before any training.

example:
  monkeyrun inspect experiments/probe.ini --format dot | dot -Tsvg > probe.svg
"""

import argparse

from monkeyrun.cli import _flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("--format", choices=["text", "dot", "mermaid", "json"], default="text")


def run(arguments: argparse.Namespace) -> None:
    import torch

    from monkeyrun.experiment.drawing import FORMATS
    from monkeyrun.experiment.structure import structure_of

    experiment = _flags.stored_model(arguments).build(torch.device("cpu"), ["trainer"])
    print(FORMATS[arguments.format](structure_of(experiment)))
