"""Training each combination of some settings."""

from __future__ import annotations

import itertools
import logging
import re
import subprocess
import sys
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from monkeyrun.config.builder import Assets
from monkeyrun.config.values import render
from monkeyrun.dataset import load
from monkeyrun.errors import UserError
from monkeyrun.experiment.configuration import Configuration, Overrides
from monkeyrun.experiment.early_checks import data_paths
from monkeyrun.experiment.preparation import check_text
from monkeyrun.files import write_text
from monkeyrun.training.directory import OutputDirectory

log = logging.getLogger(__name__)

_ITEM = re.compile(r""""[^"]*"|'[^']*'|.""")


@dataclass(frozen=True)
class Trial:
    """One run. It is finished for certain `inputs`: its configuration and its data's hashes."""

    folder: Path
    settings: list[str]
    inputs: str

    @property
    def mark(self) -> Path:
        return self.folder / ".swept"

    @property
    def log(self) -> Path:
        return self.folder / "sweep.log"

    def is_training(self) -> bool:
        return OutputDirectory(self.folder).is_locked()

    def is_finished(self) -> bool:
        return self.mark.exists() and self.mark.read_text(encoding="utf-8") == self.inputs


def plan_trials(path: str, overrides: Overrides, grid: Sequence[str], seeds: int) -> list[Trial]:
    axes = [_choices(axis) for axis in grid]
    if seeds > 1:
        axes.append([f"random_seed={seed}" for seed in range(1, seeds + 1)])
    _check_keys([axis[0].partition("=")[0] for axis in axes])
    output = Path(str(Configuration.read(path, overrides).main.get("output")))
    trials, configurations, fingerprint = [], [], cache(_fingerprint)
    for combination in itertools.product(*axes):
        folder = output / _folder_name(combination)
        settings = [*overrides.settings, *(f"vars.{variable}" for variable in overrides.variables)]
        settings += [*combination, f"output={render(str(folder))}"]
        configurations.append(own := Configuration.read(path, Overrides(settings), now="TIME"))
        hashes = [fingerprint(*paths) for _, paths in data_paths(own.resolved)]
        trials.append(Trial(folder, settings, "\n".join([own.resolved.render(), *hashes])))
    if not any(trial.folder.exists() for trial in trials):
        _check_any(configurations)
    return trials


def _check_keys(keys: Sequence[str]) -> None:
    """Otherwise runs would be named after values that they were not trained with."""
    names = [key.lower().removeprefix("main.") for key in keys]
    if "output" in names:
        raise UserError("a sweep names its runs' folders itself", "set one with -s output=DIR")
    for name in names:
        if names.count(name) > 1:
            fix = "give all its values in one --grid; --seeds is one over random_seed"
            raise UserError(f"{name} is swept twice", fix)


def _check_any(configurations: Sequence[Configuration]) -> None:
    """Raises the first one's errors if all have some, as after a misspelt key."""
    errors = []
    for configuration in configurations:
        try:
            check_text(configuration, Assets(), resuming=False)
        except UserError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _fingerprint(*paths: str) -> str:
    files = load("data", ["files"], [list(paths)])
    return "unreadable" if files.problems() else files.fingerprint()["files"]


def _choices(axis: str) -> list[str]:
    """`key=a,b` as settings. A comma in brackets or quotes belongs to its value."""
    key, _, text = axis.partition("=")
    values, depth = [""], 0
    for item in _ITEM.findall(text):
        depth += (item in ("(", "[")) - (item in (")", "]"))
        values[-1:] = [values[-1], ""] if item == "," and not depth else [values[-1] + item]
    if not all(map(str.strip, values)):
        raise UserError(f"--grid {axis} lacks a value", "write [section.]key=a,b")
    return list(dict.fromkeys(f"{key.strip()}={value.strip()}" for value in values))


def _folder_name(combination: Sequence[str]) -> str:
    name = ",".join(combination) or "run"
    plain = re.sub(r"[^\w.,=+-]+", "_", name)[:120]
    return name if plain == name else f"{plain}-{zlib.crc32(name.encode()):08x}"


def run_trials(path: str, trials: Sequence[Trial], jobs: int, flags: Sequence[str]) -> list[Trial]:
    """Trains the unfinished ones, `jobs` at a time, and gives those that failed."""
    waiting = [trial for trial in trials if not trial.is_finished()]
    log.info("%d runs, of which %d are finished", len(trials), len(trials) - len(waiting))
    running: dict[subprocess.Popen[bytes], Trial] = {}
    failed: list[Trial] = []
    awaited: list[Trial] = []
    try:
        while waiting or running:
            # The runs of a sweep that was killed outright may still be going on.
            orphans = [trial for trial in waiting if trial.is_training()]
            if orphans and orphans != awaited:
                log.info("waiting for the process that is training %s", orphans[0].folder)
            awaited, free = orphans, max(jobs - len(running) - len(orphans), 0)
            for trial in [trial for trial in waiting if trial not in orphans][:free]:
                waiting.remove(trial)
                running[_start(path, trial, flags)] = trial
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                trial = running.pop(process)
                if process.returncode == 0:
                    write_text(trial.mark, trial.inputs)
                elif trial.is_training():
                    waiting.append(trial)
                else:
                    ending = trial.log.read_text(errors="replace").splitlines()[-3:]
                    log.warning("%s failed:\n%s", trial.folder, "\n".join(ending))
                    failed.append(trial)
    finally:  # each saves its state, for the next sweep to go on from
        for process in running:
            process.terminate()
        for process in running:
            process.wait()
    return failed


def _start(path: str, trial: Trial, flags: Sequence[str]) -> subprocess.Popen[bytes]:
    log.info("training %s", trial.folder)
    trial.folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "monkeyrun", "train", path, "--resume", *flags]
    command += [f"--set={setting}" for setting in trial.settings]
    with trial.log.open("ab") as file:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
