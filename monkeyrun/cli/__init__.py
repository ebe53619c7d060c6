"""The `monkeyrun` command. Each public module here is one subcommand.

Such a module has a docstring for `--help`, `add_arguments(parser)` and `run(arguments)`. It imports
torch only inside `run`, so that help comes at once.
"""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from itertools import takewhile

import configargparse

import monkeyrun
from monkeyrun.cli import _process
from monkeyrun.errors import RunError, Stopped, UserError


class _Parser(configargparse.ArgumentParser):  # type: ignore[misc]
    """Lets flags stand between arguments, and takes an empty environment variable for none."""

    def parse_known_args(
        self, args: Sequence[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        environment = {name: value for name, value in os.environ.items() if value}
        arguments, rest = super().parse_known_args(args, namespace, env_vars=environment)
        # argparse settles an optional argument as soon as it has read the one before it.
        for action in self._get_positional_actions():
            given = getattr(arguments, action.dest, None)
            words = list(takewhile(lambda word: word == "-" or not word.startswith("-"), rest))
            if words and action.nargs == "?" and given is None:
                setattr(arguments, action.dest, rest.pop(0))
            elif words and action.nargs in ("*", "+"):
                setattr(arguments, action.dest, [*(given or ()), *words])
                del rest[: len(words)]
        return arguments, rest


def build_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = configargparse.ArgumentParser(
        prog="monkeyrun", description=monkeyrun.__doc__
    )
    parser.add_argument("--version", action="version", version=f"monkeyrun {monkeyrun.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True, parser_class=_Parser)
    for name in (module.name for module in pkgutil.iter_modules(__path__)):
        if not name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{name}")
            command = commands.add_parser(
                name,
                aliases=getattr(module, "ALIASES", []),
                help=str(module.__doc__).partition("\n")[0],
                description=module.__doc__,
                formatter_class=argparse.RawDescriptionHelpFormatter,
                add_env_var_help=False,
            )
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and gives its exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        with _process.owned():
            arguments.run(arguments)
            sys.stdout.flush()
    except UserError as error:
        return _fail(2, f"error: {error}")
    except Stopped as stop:
        return _fail(128 + stop.signal, str(stop))
    except KeyboardInterrupt:
        return _fail(130, "interrupted")
    except BrokenPipeError:
        _process.forget(sys.stdout)
    except RunError as error:
        return _fail(1, f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return _fail(1, f"error: {cause}\n  what was saved before this is intact")
    return 0


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status
