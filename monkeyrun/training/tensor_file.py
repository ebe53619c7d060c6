"""safetensors files with a format version, a JSON header of our own, and checksums."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from monkeyrun.errors import Location, UserError
from monkeyrun.files import write_atomically
from monkeyrun.graph.fingerprint import checksum

FORMAT_VERSION = 1


class DamagedFileError(UserError):
    """A file of ours is not as it was written."""

    def __init__(self, path: Path, cause: object) -> None:
        fix = "restore it from a copy, or use another checkpoint"
        super().__init__(f"the file is damaged: {cause}", fix, where=Location(str(path)))


def check_version(version: object, path: Path) -> None:
    if not str(version).isdecimal() or len(str(version)) > 9:
        raise DamagedFileError(path, "it has no format version")
    if int(str(version)) > FORMAT_VERSION:
        raise UserError(
            f"its format version is {version}, and this monkeyrun reads up to {FORMAT_VERSION}",
            "install a newer monkeyrun",
            where=Location(str(path)),
        )


def write(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    text = json.dumps(header)
    checksums = {key: checksum(tensor) for key, tensor in tensors.items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "monkeyrun": text,
        "checksums": json.dumps(checksums | {"": zlib.crc32(text.encode())}),
    }
    data = memoryview(safetensors.torch.save(tensors, metadata))
    # The library writes the metadata in a random order. Equal runs are to give equal files.
    end = 8 + int.from_bytes(data[:8], "little")
    index = json.dumps(json.loads(bytes(data[8:end])), sort_keys=True).encode()
    index += b" " * (-len(index) % 8)
    with write_atomically(path) as file:
        file.writelines([len(index).to_bytes(8, "little"), index, data[end:]])


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the header."""
    header = read_header(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            checksums = json.loads((file.metadata() or {}).get("checksums", "{}"))
            tensors = {key: file.get_tensor(key) for key in file.offset_keys()}
        changed = [k for k, t in tensors.items() if k in checksums and checksums[k] != checksum(t)]
    except (safetensors.SafetensorError, ValueError, TypeError, RuntimeError) as error:
        raise DamagedFileError(path, error) from None
    if changed:
        raise DamagedFileError(path, f"{changed[0]} does not match the metadata's checksums")
    return tensors, header


def read_header(path: Path) -> dict[str, Any]:
    """The header alone. A file that another program wrote has an empty one."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(path, error) from None
    check_version(metadata.get("format_version", FORMAT_VERSION), path)
    try:
        text = metadata.get("monkeyrun", "{}")
        checksums = json.loads(metadata.get("checksums", "null"))
        if "checksums" in metadata and checksums[""] != zlib.crc32(text.encode()):
            raise ValueError("the header does not match its checksum")
        return dict(json.loads(text))
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedFileError(path, error) from None


def write_nested(path: Path, state: Mapping[str, Any]) -> None:
    """Maps, lists and JSON's values, with tensors anywhere among them."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        tensors[key := str(len(tensors))] = tensor
        return {"$tensor": key}

    write(path, tensors, {"state": json.dumps(state, default=set_aside)})


def read_nested(path: Path) -> dict[str, Any]:
    tensors, header = read(path)

    def put_back(item: dict[str, Any]) -> Any:
        return tensors.pop(item["$tensor"]) if "$tensor" in item else item

    try:
        return dict(json.loads(header["state"], object_hook=put_back))
    except KeyError as error:
        raise DamagedFileError(path, f"it lacks the entry {error}") from None
