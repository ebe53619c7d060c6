"""Run, write and score datasets with a trained model.

Without DATASETS_INI, these are the experiment's test sets, or else its validation sets.

example:
  monkeyrun eval runs/g2p --json scores.json
"""

import argparse
import json

from monkeyrun.cli import _flags
from monkeyrun.files import write_text

ALIASES = ["run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument(
        "datasets",
        metavar="DATASETS_INI",
        nargs="?",
        help="an INI file whose [main] has test_datasets, and optionally variables",
    )
    parser.add_argument("--json", metavar="FILE", help="write one object of scores per dataset")
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.experiment.evaluate import evaluate, read_datasets
    from monkeyrun.training.reporter import describe, for_json

    stored = _flags.stored_model(arguments)
    datasets = read_datasets(arguments.datasets) if arguments.datasets else None
    results = evaluate(stored, datasets, _flags.machine_for(arguments, stored))
    if arguments.json:
        write_text(arguments.json, json.dumps([for_json(own.scores) for own in results]) + "\n")
    for name, scores, reports in results:
        print(f"{name}: {describe(scores)}", *(report.as_text() for report in reports), sep="\n")
