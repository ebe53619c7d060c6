"""Tensors by name, in a folder that several processes read and add to."""

from __future__ import annotations

import functools
import logging
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from monkeyrun.files import write_bytes
from monkeyrun.graph.fingerprint import checksum

log = logging.getLogger(__name__)

_OPEN_FILES = 8192  # well within the 65,530 mappings that Linux allows a process
_ABANDONED_SECONDS = 3600


class Shelf:
    """Each `add` writes one safetensors file, which appears whole and never changes.

    So there is nothing to lock, on any file system, and a kill loses only the file in the making.
    The files are memory-mapped. A damaged one is deleted, and what it held is then missing.
    """

    def __init__(self, folder: Path, is_writable: bool) -> None:
        self.folder = folder
        self._files: set[Path] = set()
        self._places: dict[str, Path] = {}
        self._verified: set[Path] = set()
        self._mapped = functools.lru_cache(_OPEN_FILES)(self._map)
        self._is_writable = is_writable
        for partial in folder.glob(".*.partial") if is_writable else ():
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()

    def get(self, names: list[str]) -> list[Tensor | None]:
        if not all(name in self._places for name in names):
            for path in sorted(set(self.folder.glob("*.safetensors")) - self._files):
                self._enter(path)
        return [self._read(name) if name in self._places else None for name in names]

    def add(self, tensors: Mapping[str, Tensor]) -> None:
        """A folder that is full or read-only costs time, but not the run."""
        if not self._is_writable:
            return
        own = {n: t.clone(memory_format=torch.contiguous_format) for n, t in tensors.items()}
        path = self.folder / f"{uuid.uuid4().hex}.safetensors"
        try:
            write_bytes(path, safetensors.torch.save(own, _checksums(own)))
            self._verified.add(path)
        except OSError as error:
            self._is_writable = False
            log.warning("nothing more is cached in %s: %s", self.folder, error.strerror)

    def _enter(self, path: Path) -> None:
        self._files.add(path)
        with self._reading(path), safetensors.safe_open(path, "pt") as file:
            for name in file.offset_keys():
                self._places.setdefault(name, path)

    def _read(self, name: str) -> Tensor | None:
        with self._reading(path := self._places[name]):
            return self._mapped(path)[name]
        return None

    def _map(self, path: Path) -> dict[str, Tensor]:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            if path not in self._verified and file.metadata() != _checksums(tensors):
                raise safetensors.SafetensorError("it does not match its checksums")
        self._verified.add(path)
        return tensors

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (safetensors.SafetensorError, OSError) as error:
            log.warning("%s cannot be read, so its examples are computed again: %s", path, error)
            self._places = {name: own for name, own in self._places.items() if own != path}
            if self._is_writable and not isinstance(error, OSError):
                with suppress(OSError):
                    path.unlink()


def _checksums(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    return {name: str(checksum(tensor)) for name, tensor in tensors.items()}
