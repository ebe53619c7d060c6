"""`run.json`, and the assets that it lists: what a model took from outside its INI file."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import monkeyrun
from monkeyrun import vocabulary
from monkeyrun.config.builder import Assets, Builder
from monkeyrun.errors import UserError
from monkeyrun.training import tensor_file

_KINDS = ("vocabularies", "files", "folders")
_LIBRARIES = ("numpy", "rapidfuzz", "sacrebleu", "safetensors", "tensorboard")


class Manifest:
    """The manifest of a folder. It lists nothing, unless monkeyrun has trained there."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "run.json"

    def read(self) -> dict[str, Any]:
        manifest: dict[str, Any] = {kind: {} for kind in _KINDS}
        if not self.path.exists():
            return manifest
        try:
            manifest |= json.loads(self.path.read_bytes())
            tensor_file.check_version(manifest["format_version"], self.path)
            for name in (name for kind in _KINDS for name in manifest[kind].values()):
                if not re.fullmatch(r"assets/\.*[\w-][\w.-]*", name):
                    raise ValueError(f"{name} is not in assets")
        except UserError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise tensor_file.DamagedFileError(self.path, repr(error)) from None
        return manifest

    def assets(self) -> Assets:
        manifest = self.read()
        vocabularies, files, folders = (
            {key: str(self.folder / name) for key, name in manifest[kind].items()}
            for kind in _KINDS
        )
        loaded = {key: vocabulary.from_json(path) for key, path in vocabularies.items()}
        return Assets(loaded, files, folders)

    def listed_paths(self) -> list[Path]:
        """As far as the manifest can tell."""
        with suppress(UserError):
            manifest = self.read()
            names = {name for kind in _KINDS for name in manifest[kind].values()}
            return [path for name in sorted(names) if (path := self.folder / name).exists()]
        return []

    def compose(self, builder: Builder, **record: Any) -> dict[str, bytes]:
        """The files that store what the builder has used, by their paths, with the manifest last.

        Nothing is written, and no name is that of a file which the user keeps in `assets`.
        """
        users = set(self.folder.glob("assets/*")).difference(self.listed_paths())
        name_for = _namer({name.lower() for path in users for name in (path.name, path.stem)})
        listed: dict[str, dict[str, str]] = {kind: {} for kind in _KINDS}
        files = {}
        for reference, own in builder.assets.vocabularies.items():
            name = listed["vocabularies"][reference] = f"{name_for(reference)}.json"
            files[name] = own.to_json().encode()
        for original, path in builder.assets.files.items():
            name = listed["files"][original] = name_for(original)
            files[name] = Path(path).read_bytes()
        for section, kept in builder.kept_files().items():
            name = listed["folders"][section] = name_for(section)
            files |= {f"{name}/{inner}": content for inner, content in kept.items()}
        manifest = {"format_version": tensor_file.FORMAT_VERSION, "versions": _versions()}
        text = json.dumps(manifest | listed | record, indent=2, ensure_ascii=False)
        return files | {self.path.name: f"{text}\n".encode()}


def _versions() -> Mapping[str, str]:
    own = {"monkeyrun": monkeyrun.__version__, "python": platform.python_version()}
    own["torch"] = torch.__version__  # which names the build too
    return own | {name: metadata.version(name) for name in _LIBRARIES}


def _namer(used: set[str]) -> Callable[[str], str]:
    """Gives each reference or path a plain name in `assets`, distinct even without case."""

    def name_for(key: str) -> str:
        name = re.sub(r"[^\w.-]", "_", Path(key).name)
        while name.lower() in used or not name.strip("."):
            name = "_" + name
        used.update({name.lower(), f"{name}.json".lower()})
        return f"assets/{name}"

    return name_for
