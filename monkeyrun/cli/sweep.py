"""Train each combination of some settings, in subfolders of the output, and compare them.

A run that fails does not stop the others. Called again, it finishes what is missing. A grid over a
variable is written vars.NAME=a,b.

example:
  monkeyrun sweep fre.ini --grid encoder.dropout=0.2,0.4 --seeds 3 --jobs 2
"""

import argparse

from monkeyrun.cli import _flags
from monkeyrun.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_config(parser)
    parser.add_argument(
        "--grid", metavar="[SECTION.]KEY=A,B", action="append", default=[], help="values to try"
    )
    numbers = {"--seeds": "train with the seeds 1 to N", "--jobs": "runs at a time"}
    for flag, text in numbers.items():
        parser.add_argument(flag, type=_flags.positive, default=1, metavar="N", help=text)
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    import torch

    from monkeyrun.study.comparison import Comparison
    from monkeyrun.study.records import read_records
    from monkeyrun.study.sweep import plan_trials, run_trials

    overrides = _flags.overrides(arguments)
    trials = plan_trials(arguments.config, overrides, arguments.grid, arguments.seeds)
    flags = ["--device", arguments.device]
    if arguments.threads or arguments.jobs > 1:
        threads = arguments.threads or max(torch.get_num_threads() // arguments.jobs, 1)
        flags += ["--threads", str(threads)]
    failed = run_trials(arguments.config, trials, arguments.jobs, flags)
    if finished := [trial.folder for trial in trials if trial not in failed]:
        print(Comparison(read_records(finished)).as_text())
    if failed:
        logs = ", ".join(str(trial.log) for trial in failed)
        raise RunError(f"{len(failed)} of {len(trials)} runs failed: see {logs}")
