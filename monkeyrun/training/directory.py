"""An experiment's output directory."""

from __future__ import annotations

import glob
import logging
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from monkeyrun.errors import Location, UserError
from monkeyrun.files import is_disk_full
from monkeyrun.training import tensor_file
from monkeyrun.training.manifest import Manifest
from monkeyrun.training.weights import find_checkpoint

log = logging.getLogger(__name__)

_RECORDS = r"events\.out\.tfevents\..*|metrics\.jsonl|experiment\.log"
_WRITTEN = rf"{_RECORDS}|args|experiment\.ini|resolved\.ini|run\.json"
# Neural Monkey's runs are set aside too, with their continuations.
_RUN_FILES = (
    rf"({_WRITTEN}|original\.ini|checkpoint|git_commit|git_diff|projector_config\.pbtxt"
    r"|seq\..*\.tsv|probes\..*\.(csv|png)|variables\.data.*)(\.cont-\d+)?"
)
_TIME = re.sub(r"\d", "[0-9]", "0000-00-00-00-00-00")


class OutputDirectory:
    """Knows the names of a run's files. Anything else in the folder is the user's."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = Manifest(self.path)
        self._lock = self.path / ".lock"
        self.final = self.path / "variables.data.final"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and keeps other runs out. The lock dies with the process."""
        try:
            self.path.resolve().mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._lock).acquire(timeout=0.2)  # `is_locked` may hold it
        except filelock.Timeout:
            cause = f"another process is training in {self.path}"
            raise UserError(cause, "wait for it to end, or choose another output") from None
        except OSError as error:
            if is_disk_full(error):
                raise
            cause = f"{self.path} cannot be the output directory: {error.strerror}"
            raise UserError(cause, "choose another output") from None
        with lock:
            for folder in ("", "state", "assets"):  # what a kill during a save has left
                for partial in self._files(r"\..+\.\d+\.partial", folder):
                    partial.unlink()
            yield

    def is_locked(self) -> bool:
        try:
            if self._lock.exists():
                with filelock.FileLock(self._lock, timeout=0):
                    pass
        except filelock.Timeout:
            return True
        return False

    def _files(self, pattern: str, folder: str = "") -> list[Path]:
        """The plain files with such names. Links, pipes and folders are the user's."""
        named = (p for p in (self.path / folder).glob("*") if re.fullmatch(pattern, p.name))
        return sorted(path for path in named if path.is_file() and not path.is_symlink())

    def files_in_the_way(self) -> list[Path]:
        """The user's own files that a run would write over. A run writes `original.ini` first."""
        if self.has_run() or (self.path / "original.ini").exists():
            return []
        return [path for path in self._files(_WRITTEN) if path.stat().st_size]

    def has_run(self) -> bool:
        """Whether there are weights that a new run would displace."""
        return self.has_state() or any(self.path.glob("variables.data*"))

    def has_state(self) -> bool:
        return bool(self._state_files())

    def set_run_aside(self, outputs: Iterable[str] = ()) -> None:
        """Moves the old run, with those of `outputs` that lie here, to `previous-N`."""
        if not self.has_run():  # a false start, with nothing worth a folder
            for path in self._files(_RECORDS):
                path.unlink()
            return
        here = self.path.resolve()
        written = (Path(path).parent.resolve() / Path(path).name for path in outputs)
        names = [re.escape(path.name) for path in written if path.parent == here]
        previous = next(p for n in count(1) if not (p := self.path / f"previous-{n}").exists())
        # The state goes first, oldest first: were this cut short, what is left is a whole run.
        state = self._files(r"\d{8}\.(safetensors|damaged)", "state")
        assets = self.manifest.listed_paths()
        for path in [*state, *self._files("|".join([_RUN_FILES, *names])), *assets]:
            target = previous / path.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        for folder in ("state", "assets"):
            with suppress(OSError):  # it stays if the user has files in it
                (self.path / folder).rmdir()
        log.info("the run that was in %s is now in %s", self.path, previous)

    def retire_averages(self) -> None:
        """Training goes on, and an average would still be preferred to what it finds."""
        for path in self._files(r"variables\.data\.avg.*"):
            new = path.replace(path.with_name(path.name.replace(".avg", ".outdated.avg", 1)))
            log.warning("%s is of the training so far, and is now %s", path, new.name)

    def default_checkpoint(self) -> Path:
        """An average if there is one, else the best, else the last. Of the latest continuation."""
        marks = (re.search(r"\.cont-(\d+)", path.name) for path in self.path.glob("variables.*"))
        latest = max((int(mark[1]) for mark in marks if mark), default=0)
        base = self.path / ("variables.data" + (f".cont-{latest}" if latest else ""))
        for ending in (".avg-0", ".avg", ".best", ".final", ""):
            if found := find_checkpoint(f"{base}{ending}"):
                return found.with_suffix("")
            if ending == ".best" and Path(f"{base}.best").exists():
                raise tensor_file.DamagedFileError(Path(f"{base}.best"), "its checkpoint is gone")
        again = "finish it with --resume" if self.has_run() else "train it first"
        raise UserError(f"there is no trained model in {self.path}", again)

    def best_checkpoints(self) -> list[Path]:
        """Those that `save_n_best` has kept, if it kept several."""
        files = self.path.glob("variables.data.*")
        kept = (re.fullmatch(r"(variables\.data\.\d+)\.(safetensors|index)", p.name) for p in files)
        if found := sorted({self.path / match[1] for match in kept if match}):
            return found
        raise UserError(f"{self.path} has no set of best checkpoints", "train with save_n_best")

    # Resumable state

    def _state_files(self) -> list[Path]:
        """Newest first."""
        return sorted(self.path.glob(f"state/{'[0-9]' * 8}.safetensors"), reverse=True)

    def save_state(self, state: Mapping[str, Any]) -> None:
        """Writes a new file, and only then deletes all but the one before it."""
        older = self._state_files()
        number = int(older[0].stem) + 1 if older else 1
        tensor_file.write_nested(self.path / "state" / f"{number:08}.safetensors", state)
        for path in older[1:]:
            path.unlink()

    def load_state(self) -> dict[str, Any] | None:
        """The newest state that is whole, or None if none was ever saved."""
        damaged = []
        for path in self._state_files():
            try:
                state = tensor_file.read_nested(path)
            except tensor_file.DamagedFileError as error:
                damaged.append((path, error.cause))
                continue
            for newer, cause in damaged:
                log.warning("%s: %s. Going back to %s", newer, cause, path)
                newer.replace(newer.with_suffix(".damaged"))
            return state
        if damaged:
            fix = "restore it from a copy, or start again with -f and without --resume"
            raise UserError(damaged[0][1], fix, where=Location(str(damaged[0][0])))
        return None


def earlier_time(output: str, now: str) -> str | None:
    """The `TIME` of the latest run into `output`, whose path may have the time `now` in it."""
    folders = glob.glob(glob.escape(output).replace(now, _TIME))  # noqa: PTH207
    times = (str(Manifest(Path(folder)).read().get("time")) for folder in folders)
    return max((time for time in times if re.fullmatch(_TIME, time)), default=None)
