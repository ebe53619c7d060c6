"""Train an experiment.

example:
  monkeyrun train experiments/g2p.ini -s epochs=5 --resume
"""

import argparse

from monkeyrun.cli import _flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_config(parser)
    parser.add_argument(
        "--resume", action="store_true", help="continue the run if there is one, else start it"
    )
    parser.add_argument(
        "-f", "--overwrite", action="store_true", help="move an earlier run to previous-N/"
    )
    parser.add_argument(
        "-i", "--init", action="store_true", help="only write the configuration to the directory"
    )
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.experiment.train import Options, train

    options = Options(
        arguments.overwrite, arguments.resume, arguments.init, arguments.device, arguments.threads
    )
    train(arguments.config, _flags.overrides(arguments), options)
