"""Print a Neural Monkey INI file in current spellings, with its comments.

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
    new = configuration.resolved.copy()
    if "vars" in configuration.written.sections:
        new.sections["vars"] = configuration.written.sections["vars"]
    text = rewrite(list(read_lines(arguments.config)), read_document(arguments.config), new)
    sys.stdout.buffer.write(text.encode())
