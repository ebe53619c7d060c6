"""List every error that can be found without training.

It builds the model, reads the checkpoints of a warm start, and reads all the data once.

example:
  monkeyrun check experiments/g2p.ini
"""

import argparse

from monkeyrun.cli import _flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_config(parser)
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.config.builder import Assets
    from monkeyrun.experiment.configuration import Configuration
    from monkeyrun.experiment.preparation import Preparation, check_text
    from monkeyrun.trainers.group import Group
    from monkeyrun.training import machine

    machine.use_threads(arguments.threads)
    configuration = Configuration.read(arguments.config, _flags.overrides(arguments))
    builder = check_text(configuration, Assets(), resuming=False)
    prepared = Preparation(configuration, builder, machine.choose_device(arguments.device), Group())
    prepared.warm_start()
    prepared.read_data(streams_too=True)
    print(f"{arguments.config}: no errors")
