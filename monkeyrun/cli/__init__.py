"""The `monkeyrun` command. Each public module here is one subcommand.

Such a module has a docstring for `--help`, `add_arguments(parser)` and `run(arguments)`. It imports
torch only inside `run`, so that help comes at once.
"""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

import configargparse

import monkeyrun
from monkeyrun.cli import _process
from monkeyrun.errors import RunError, Stopped, UserError


def build_parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = configargparse.ArgumentParser(
        prog="monkeyrun", description=monkeyrun.__doc__
    )
    parser.add_argument("--version", action="version", version=f"monkeyrun {monkeyrun.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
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
        _process.forget_stdout()
    except RunError as error:
        return _fail(1, f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return _fail(1, f"error: {cause}\n  what was saved before this is intact")
    return 0


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status
