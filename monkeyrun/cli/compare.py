"""Print a table of runs: the settings that differ, the best scores, and the time.

Runs that differ only in their seed share a row, with the mean and the standard deviation.

example:
  monkeyrun compare runs/small runs/large --plot curves.png
"""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="a run, or a folder of runs")
    parser.add_argument("--csv", metavar="FILE", help="write the table")
    parser.add_argument("--plot", metavar="FILE", help="draw the validation curves (png, svg, pdf)")


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.study.comparison import Comparison
    from monkeyrun.study.records import read_records

    comparison = Comparison(read_records(arguments.folders))
    print(comparison.as_text())
    if arguments.csv:
        comparison.write_csv(arguments.csv)
    if arguments.plot:
        comparison.write_plot(arguments.plot)
