"""Average the weights of several checkpoints of one model.

By default these are the best ones that save_n_best has kept, and the result is variables.data.avg-0
beside them, which eval and predict then prefer.

example:
  monkeyrun average runs/g2p
"""

import argparse
import logging

from monkeyrun.cli import _flags

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("prefixes", metavar="PREFIX", nargs="*", help="the checkpoints to average")
    parser.add_argument("-o", "--output", metavar="PREFIX", help="where to write the average")


def run(arguments: argparse.Namespace) -> None:
    import torch

    from monkeyrun.training.weights import load_average, save_weights, weights_path

    stored = _flags.stored_model(arguments)
    model = stored.build(torch.device("cpu"), ["trainer"]).model
    prefixes = arguments.prefixes or stored.directory.best_checkpoints()
    load_average(model, prefixes)
    output = arguments.output or stored.directory.path / "variables.data.avg-0"
    save_weights(model, output)
    log.info("wrote the average of %d checkpoints to %s", len(prefixes), weights_path(output))
