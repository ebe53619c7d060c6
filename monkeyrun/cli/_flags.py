"""The flags that several commands have."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from monkeyrun.experiment.configuration import Overrides
    from monkeyrun.experiment.stored import StoredModel


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument(
        "-s", "--set", metavar="[SECTION.]KEY=VALUE", help="override a key", **repeatable
    )
    parser.add_argument("-v", "--var", metavar="NAME=VALUE", help="set a variable", **repeatable)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="the experiment's INI file")
    add_overrides(parser)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an INI file, or its output directory")
    add_overrides(parser)
    add_trust(parser)


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code", action="store_true", help="let a directory name code outside monkeyrun"
    )


def add_machine(parser: Any) -> None:
    parser.add_argument(
        "--device",
        default="cpu",
        env_var="MONKEYRUN_DEVICE",
        help="cpu (the default), cuda or cuda:N; also MONKEYRUN_DEVICE",
    )
    parser.add_argument(
        "--threads",
        type=positive,
        env_var="MONKEYRUN_THREADS",
        help="CPU threads, in place of num_threads; also MONKEYRUN_THREADS",
    )


def overrides(arguments: argparse.Namespace) -> Overrides:
    from monkeyrun.experiment.configuration import Overrides

    return Overrides(arguments.set, arguments.var)


def stored_model(arguments: argparse.Namespace) -> StoredModel:
    from monkeyrun.experiment.stored import StoredModel

    return StoredModel(arguments.model, overrides(arguments), arguments.trust_code)


def machine_for(arguments: argparse.Namespace, stored: StoredModel) -> torch.device:
    """Sets the threads, and gives the device."""
    from monkeyrun.training import machine

    machine.use_threads(arguments.threads or stored.configuration.threads)
    return machine.choose_device(arguments.device)
