"""Turn raw lines into outputs, one line for each, in order.

Several input series are separated by tabs. With --nbest, a line holds each hypothesis and its
score, separated by tabs.

example:
  echo monkey | monkeyrun predict runs/g2p --beam 5
"""

from __future__ import annotations

import argparse
import queue
import sys
import threading
from collections.abc import Iterator

from monkeyrun.cli import _flags
from monkeyrun.errors import Location
from monkeyrun.files import checked_lines, read_lines

_MOST_LINES = 8192


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("file", metavar="FILE", nargs="?", help="by default, standard input")
    parser.add_argument("--beam", type=_flags.positive, metavar="N", help="the beam's width")
    parser.add_argument("--nbest", type=_flags.positive, metavar="N", help="give N hypotheses")
    parser.add_argument(
        "--with",
        dest="others",
        metavar="MODEL",
        action="append",
        default=[],
        help="add a member to an ensemble",
    )
    _flags.add_machine(parser)


def run(arguments: argparse.Namespace) -> None:
    from monkeyrun.experiment.predictor import Predictor
    from monkeyrun.experiment.stored import StoredModel

    models = [_flags.stored_model(arguments)]
    models += [StoredModel(path, trust_code=arguments.trust_code) for path in arguments.others]
    device = _flags.machine_for(arguments, models[0])
    predictor = Predictor(models, device, arguments.beam, arguments.nbest)
    source = arguments.file if arguments.file not in (None, "-") else None
    number = 1
    for lines in _as_they_come(read_lines(source) if source else _standard_input()):
        outputs = predictor.predict(lines, Location(source or "standard input", number))
        sys.stdout.buffer.write("".join(f"{output}\n" for output in outputs).encode())
        sys.stdout.flush()
        number += len(lines)


def _standard_input() -> Iterator[str]:
    # Not sys.stdin, whose lock would keep Python from exiting while a thread waits for a line.
    with open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False) as file:
        yield from checked_lines(file, "standard input")


def _as_they_come(lines: Iterator[str]) -> Iterator[list[str]]:
    """All the lines that have arrived: thousands from a file, and one from someone who types."""
    arrived: queue.Queue[str | Exception] = queue.Queue(_MOST_LINES)

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(EOFError())
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get()]
        items += [arrived.get() for _ in range(arrived.qsize())]
        yield [item for item in items if isinstance(item, str)]
        if isinstance(items[-1], EOFError):
            return
        if isinstance(items[-1], Exception):
            raise items[-1]
