"""Print a Neural Monkey INI file in current spellings, with its comments.

[vars] stays as it is. -v gives values to the variables that the environment would.

example:
  monkeyrun upgrade old.ini > new.ini
"""

import argparse
import sys

from monkeyrun.cli import _flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_config(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.compat.rewrite import rewrite
    from monkeyrun.config.document import read_document
    from monkeyrun.experiment.configuration import Configuration
    from monkeyrun.files import read_lines

    configuration = Configuration.read(arguments.config, _flags.overrides(arguments))
    lines, old = list(read_lines(arguments.config)), read_document(arguments.config)
    text = rewrite(lines, old, configuration.resolved)
    sys.stdout.buffer.write(text.encode())
