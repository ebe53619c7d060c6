"""Print an INI file that suits your data.

tasks:
  transduce  a source and a target on each line, separated by a tab; optionally features too
  translate  parallel text; each of TRAIN, DEV and TEST is SOURCE,TARGET
  tag        CoNLL-U, or a word and its tag on each line
  classify   CSV or TSV with a column of texts and one of labels
  probe      files as for tag; probes each layer of --model, with control tasks

example:
  monkeyrun init transduce train.tsv dev.tsv --output runs/fre > fre.ini
"""

import argparse
import importlib
import sys
from pathlib import Path

from monkeyrun.cli import _flags
from monkeyrun.errors import UserError
from monkeyrun.files import read_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tasks = ["transduce", "translate", "tag", "classify", "probe"]
    parser.add_argument("task", metavar="TASK", choices=tasks, help=", ".join(tasks))
    parser.add_argument("train", metavar="TRAIN")
    parser.add_argument("dev", metavar="DEV", nargs="?", help="by default, some of TRAIN")
    parser.add_argument("--test", metavar="TEST", help="scored once, after training")
    parser.add_argument("--output", metavar="DIR", help="where to train; by default runs/TASK")
    parser.add_argument(
        "--model",
        help="what to probe: a Hugging Face model's name or folder, or a run's directory; by "
        "default distilbert/distilbert-base-uncased",
    )
    _flags.add_trust(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.recipes.ini import Request

    output = arguments.output or f"runs/{arguments.task}"
    files = arguments.train, arguments.dev, arguments.test
    request = Request(*files, output, arguments.model, arguments.trust_code)
    if (request.model or request.trust_code) and arguments.task != "probe":
        raise UserError("--model and --trust-code are for the task probe", "leave them out")
    for split in request.splits().values():
        for path in split.split(",") if arguments.task == "translate" else [split]:
            if Path(path).is_dir() and arguments.task == "probe":
                raise UserError(f"{path} is a folder", f"to probe it, write --model {path}")
            if Path(path).exists() and not Path(path).is_file():
                raise UserError(f"{path} is not a file", "name one, which training can read again")
            if not any(map(str.strip, read_lines(path))):
                raise UserError(f"{path} is empty", "name a file of examples")
    recipe = importlib.import_module(f"monkeyrun.recipes.{arguments.task}")
    sys.stdout.buffer.write(recipe.write(request).encode())
