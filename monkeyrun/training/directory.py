"""An experiment's output directory."""

from __future__ import annotations

import json
import logging
import platform
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import filelock

import monkeyrun
from monkeyrun import vocabulary
from monkeyrun.config.builder import Assets
from monkeyrun.errors import Location, UserError
from monkeyrun.files import write_atomically, write_text
from monkeyrun.training import tensor_file
from monkeyrun.training.weights import find_checkpoint

log = logging.getLogger(__name__)

_RUN_FILES = [
    "args",
    "assets",
    "checkpoint",
    "events.out.tfevents.*",
    "experiment.ini*",
    "experiment.log*",
    "git_commit*",
    "git_diff*",
    "metrics.jsonl",
    "original.ini*",
    "projector_config.pbtxt",
    "resolved.ini",
    "run.json",
    "seq.*.tsv",
    "state",
    "variables.data*",
]
_LIBRARIES = ("numpy", "rapidfuzz", "sacrebleu", "safetensors", "tensorboard", "torch")


class OutputDirectory:
    """Knows the names of a run's files. Anything else in the folder is the user's."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = self.path / "run.json"
        self.final = self.path / "variables.data.final"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and keeps other runs out. The lock dies with the process."""
        try:
            self.path.resolve().mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            cause = f"another process is training in {self.path}"
            raise UserError(cause, "wait for it to end, or choose another output") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            cause = f"{self.path} cannot be the output directory: {error.strerror}"
            raise UserError(cause, "choose another output") from None
        with lock:
            for partial in self.path.glob("**/.*.partial"):  # left by a kill during a save
                partial.unlink()
            yield

    def has_run(self) -> bool:
        """Whether there are weights that a new run would displace."""
        return self.has_state() or any(self.path.glob("variables.data*"))

    def has_state(self) -> bool:
        return bool(self._state_files())

    def set_run_aside(self, outputs: Iterable[str] = ()) -> None:
        """Moves the old run, with those of `outputs` that lie here, to `previous-N`."""
        old = {path for pattern in _RUN_FILES for path in self.path.glob(pattern)}
        if not self.has_run():  # a false start, with nothing worth a folder
            for path in (
                p for p in old if p.name.startswith(("events.", "metrics.", "experiment.log"))
            ):
                path.unlink()
            return
        here = self.path.resolve()
        old |= {p for p in map(Path, outputs) if p.is_file() and p.parent.resolve() == here}
        previous = next(p for n in count(1) if not (p := self.path / f"previous-{n}").exists())
        previous.mkdir()
        # The state goes first: were this cut short, no half of a run could be resumed.
        for path in sorted(old, key=lambda path: path.name != "state"):
            if not path.is_symlink():
                shutil.move(path, previous)
        log.info("the run that was in %s is now in %s", self.path, previous)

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
        prefixes = (self.path / f"variables.data.{index}" for index in count())
        if found := list(takewhile(find_checkpoint, prefixes)):
            return found
        raise UserError(f"{self.path} has no set of best checkpoints", "train with save_n_best")

    # The manifest and the assets

    def write_manifest(
        self, assets: Assets, contents: Mapping[str, bytes], data: Mapping[str, Any]
    ) -> None:
        """Stores the vocabularies, the other assets' `contents`, and the data's fingerprints."""
        names = (f"assets/{n}" for n in _file_names([*assets.vocabularies, *contents]))
        vocabularies = {reference: f"{next(names)}.json" for reference in assets.vocabularies}
        files = dict(zip(contents, names, strict=True))
        for reference, name in vocabularies.items():
            assets.vocabularies[reference].save(self.path / name)
        for original, name in files.items():
            with write_atomically(self.path / name) as file:
                file.write(contents[original])
        versions = {"monkeyrun": monkeyrun.__version__, "python": platform.python_version()}
        manifest = {
            "format_version": tensor_file.FORMAT_VERSION,
            "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
            "vocabularies": vocabularies,
            "files": files,
            "data": data,
        }
        write_text(self.manifest, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")

    def stored_assets(self) -> Assets:
        """Nothing, unless monkeyrun has trained here."""
        if not self.manifest.exists():
            return Assets()
        try:
            manifest = json.loads(self.manifest.read_bytes())
            tensor_file.check_version(manifest["format_version"], self.manifest)
            vocabularies, files = (
                {key: str(self.path / name) for key, name in manifest[kind].items()}
                for kind in ("vocabularies", "files")
            )
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise tensor_file.DamagedFileError(self.manifest, repr(error)) from None
        return Assets(
            {key: vocabulary.from_json(path) for key, path in vocabularies.items()}, files
        )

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


def _file_names(keys: Iterable[str]) -> Iterator[str]:
    """A plain and distinct file name for each reference or path."""
    used: set[str] = set()
    for key in keys:
        name = re.sub(r"[^\w.-]", "_", Path(key).name)
        while name.lower() in used:
            name = "_" + name
        used |= {name.lower(), f"{name}.json".lower()}
        yield name
