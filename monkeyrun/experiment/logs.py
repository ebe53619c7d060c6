"""A run's log file, and the first and last things said in it."""

from __future__ import annotations

import logging
import shlex
from contextlib import suppress
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import Self

import torch

from monkeyrun.experiment.preparation import Preparation
from monkeyrun.nn import FusedRNN
from monkeyrun.training.best import Kept
from monkeyrun.training.machine import gains_from_bf16
from monkeyrun.training.reporter import Moment
from monkeyrun.training.weights import weights_path

log = logging.getLogger(__name__)


class LogFile:
    """Holds on to the log until there is a directory for it. A `quiet` process logs only errors."""

    def __init__(self, quiet: bool) -> None:
        self._logger = logging.getLogger("monkeyrun")
        self._level = logging.ERROR if quiet else logging.DEBUG
        self._handler = MemoryHandler(capacity=1)

    def __enter__(self) -> Self:
        self._logger.setLevel(self._level)
        self._logger.addHandler(self._handler)
        return self

    def open(self, path: Path) -> None:
        file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._handler.setTarget(file)
        self._handler.flush()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._logger.removeHandler(self._handler)
        if file := self._handler.target:
            if error is not None:  # the terminal hears of it from the command
                record = {"msg": f"{type(error).__name__}: {error}", "levelname": "ERROR"}
                file.handle(logging.makeLogRecord(record))
            with suppress(OSError):
                file.close()


def introduce(prepared: Preparation, processes: int) -> None:
    """What is about to train, and on what."""
    model, settings = prepared.experiment.model, prepared.settings
    trained = {name for plan, _ in prepared.training_plans for name in plan.parameters}
    sizes = {name: parameter.numel() for _, name, parameter in model.named_parameters()}
    log.info(
        "%s: %s parameters, of which %s train; on %s, with %d threads%s",
        settings.name,
        f"{sum(sizes.values()):,}",
        f"{sum(sizes[name] for name in trained):,}",
        model.device,
        torch.get_num_threads(),
        f" in each of {processes} processes" if processes > 1 else "",
    )
    for _, name, parameter in model.named_parameters():
        log.debug("%s %s%s", name, list(parameter.shape), "" if name in trained else " (fixed)")
    for part in model.parts:
        rnns = (module for module in part.modules() if isinstance(module, FusedRNN))
        if backends := {rnn.backend_name(model.device) for rnn in rnns}:
            log.info("%s runs on the back end %s", part.name, " and ".join(sorted(backends)))
    if model.precision == "bf16" and not gains_from_bf16(model.device):
        log.warning(
            "this device has no bf16 arithmetic: precision gains nothing, and may be slower"
        )
    if model.device.type == "cpu" and torch.cuda.is_available():
        log.info("there is a GPU: --device cuda would use it")


def conclude(directory: Path, prefix: Path, key: str, best: Kept | None, moment: Moment) -> None:
    log.info("finished: %d updates in %.0f s", moment.step, moment.seconds)
    if best is not None:
        log.info("best validation %s: %.4g, at step %d", key, best.score, best.step)
    log.info("the model is %s", weights_path(prefix))
    folder = shlex.quote(str(directory))
    log.info("next: monkeyrun eval %s, or monkeyrun predict %s FILE", folder, folder)
