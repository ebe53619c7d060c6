"""The processes that train together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from monkeyrun.dataset import Batch
from monkeyrun.errors import RunError

T = TypeVar("T")

_BUCKET_SIZE = 2**23


class Group:
    """One process by itself, or all those of `torch.distributed`.

    Tensors travel by the default back end. Everything else goes through `control`, a gloo group, so
    that it never waits for a GPU. All processes must make the same calls in the same order.
    """

    def __init__(self, control: Any = None) -> None:
        self._control = control
        self.rank = 0 if control is None else dist.get_rank()
        self.size = 1 if control is None else dist.get_world_size()
        self.leads = self.rank == 0

    def shard(self, batch: Batch) -> Batch:
        """This process's examples, which may be none."""
        return batch if self.size == 1 else batch.select(slice(self.rank, None, self.size))

    def add(self, numbers: Sequence[int]) -> list[int]:
        """Each number, summed over the processes."""
        if self.size == 1:
            return list(numbers)
        total = torch.tensor(numbers, dtype=torch.int64)
        with _together():
            dist.all_reduce(total, group=self._control)
        return total.tolist()

    def add_in_place(self, tensors: Sequence[Tensor]) -> None:
        """Sums the tensors over the processes, flattened into buckets in the given order."""
        for bucket in _buckets(tensors) if self.size > 1 else ():
            flat = torch.cat([tensor.flatten() for tensor in bucket])
            with _together():
                dist.all_reduce(flat)
            for tensor, piece in zip(bucket, flat.split([t.numel() for t in bucket]), strict=True):
                tensor.copy_(piece.view_as(tensor))

    def gather(self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            with _together():
                dist.all_gather_object(values, value, group=self._control)
        return values

    def from_leader(self, value: T) -> T:
        """The first process's value."""
        box = [value]
        if self.size > 1:
            with _together():
                dist.broadcast_object_list(box, src=0, group=self._control)
        return box[0]


@contextmanager
def _together() -> Iterator[None]:
    """The process that failed says why. The others should not bury that under their tracebacks."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise RunError(f"lost another process of this run: see its message ({cause})") from error


def _buckets(tensors: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    bucket: list[Tensor] = []
    for tensor in tensors:
        if bucket and sum(t.numel() for t in [*bucket, tensor]) > _BUCKET_SIZE:
            yield bucket
            bucket = []
        bucket.append(tensor)
    if bucket:
        yield bucket
