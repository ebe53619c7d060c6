"""Reads TensorFlow's checkpoint files: a LevelDB table that indexes raw tensors in shards."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import torch
from torch import Tensor

from monkeyrun.errors import Location, UserError

_FOOTER_SIZE = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FLOAT32 = 1


class _Entry(NamedTuple):
    shape: list[int]
    shard: int
    offset: int
    size: int
    checksum: int


class Bundle:
    """The float32 variables of the checkpoint `prefix`. Each is read, and verified, on request."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.index = Path(f"{prefix}.index")
        with _reading(self.index):
            messages = {key.decode(): _message(value) for key, value in _table(self.index)}
            self._shards = _number(messages.pop("", {}), 1)
            floats = {name: m for name, m in messages.items() if _number(m, 1) == _FLOAT32}
            self._entries = {name: _entry(message) for name, message in floats.items()}

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def read(self, name: str) -> Tensor:
        shape, shard, offset, size, checksum = self._entries[name]
        path = Path(f"{self.prefix}.data-{shard:05}-of-{self._shards:05}")
        with _reading(path), path.open("rb") as file:
            if size != 4 * math.prod(shape) or offset + size > path.stat().st_size:
                raise ValueError(f"it does not hold all of {name}")
            file.seek(offset)
            data = file.read(size)
            if _masked_crc(data) != checksum:
                raise ValueError(f"the checksum of {name} is wrong")
            return torch.from_numpy(np.frombuffer(data, "<f4").astype(np.float32).reshape(shape))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    fix = "copy the checkpoint again: its .index file and all of its .data-* files"
    try:
        yield
    except OSError as error:
        cause = f"cannot read the TensorFlow checkpoint: {error.strerror}"
        raise UserError(cause, fix, where=Location(str(path))) from None
    except ValueError as error:
        cause = f"the TensorFlow checkpoint is damaged: {error}"
        raise UserError(cause, fix, where=Location(str(path))) from None


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


class _Cursor(io.BytesIO):
    """Bytes that refuse to be read past their end."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.size = len(data)

    @property
    def left(self) -> int:
        return self.size - self.tell()

    def take(self, count: int) -> bytes:
        if count > self.left:
            raise ValueError("a record is cut short")
        return self.read(count)

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number is too long")


def _table(path: Path) -> Iterator[tuple[bytes, bytes]]:
    table = path.read_bytes()
    if len(table) < _FOOTER_SIZE or not table.endswith(_MAGIC):
        raise ValueError("it does not end as an index does")
    footer = _Cursor(table[-_FOOTER_SIZE:])
    _block(table, footer)  # the meta-index, which is empty
    for _, handle in _records(_block(table, footer)):
        yield from _records(_block(table, _Cursor(handle)))


def _block(table: bytes, handle: _Cursor) -> bytes:
    """The block that a handle points to. A compression byte and a checksum follow it."""
    start, size = handle.varint(), handle.varint()
    stored = _Cursor(table[start : start + size + 5])
    block, checksum = stored.take(size + 1), int.from_bytes(stored.take(4), "little")
    if _masked_crc(block) != checksum:
        raise ValueError("the checksum of a block is wrong")
    if block[-1]:
        raise ValueError("a block is compressed, which TensorFlow's saver never does")
    return block[:-1]


def _records(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Keys, each stored as its difference from the one before, and values."""
    restarts = int.from_bytes(block[-4:], "little")
    cursor, key = _Cursor(block[: -4 * (restarts + 1)]), b""
    while cursor.left:
        shared, new, size = cursor.varint(), cursor.varint(), cursor.varint()
        key = key[:shared] + cursor.take(new)
        yield key, cursor.take(size)


_Message = dict[int, list[int | bytes]]


def _message(data: bytes) -> _Message:
    """A protocol buffer's values by their field numbers."""
    cursor = _Cursor(data)
    fields: _Message = {}
    while cursor.left:
        number, wire_type = divmod(cursor.varint(), 8)
        values = fields.setdefault(number, [])
        if wire_type == 0:
            values.append(cursor.varint())
        elif wire_type == 2:
            values.append(cursor.take(cursor.varint()))
        elif wire_type == 5:
            values.append(int.from_bytes(cursor.take(4), "little"))
        else:
            raise ValueError("a field is of an unknown kind")
    return fields


def _number(message: _Message, field: int) -> int:
    return next((value for value in message.get(field, []) if isinstance(value, int)), 0)


def _nested(message: _Message, field: int) -> list[_Message]:
    return [_message(value) for value in message.get(field, []) if isinstance(value, bytes)]


def _entry(message: _Message) -> _Entry:
    shape = [_number(axis, 1) for axes in _nested(message, 2) for axis in _nested(axes, 2)]
    return _Entry(shape, *(_number(message, field) for field in (3, 4, 5, 6)))
