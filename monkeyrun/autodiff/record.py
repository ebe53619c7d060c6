"""What a tape has seen.

PyTorch builds one graph of all operations, whichever tapes are open. Its nodes are numbered in the
order of their making, so a tape need only note the numbers at which it started and stopped. That
costs nothing per operation. The nodes outside those spans are cut off when a gradient is taken.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor
from torch._C._autograd import _get_sequence_nr
from torch.autograd.graph import Node

_thread = threading.local()

# For each tensor that requires gradients only for the sake of tapes, by id: how many need it to.
_borrowers: dict[int, int] = {}
_borrowers_lock = threading.Lock()


def recording() -> list[Record]:
    """The records that this thread's operations go to."""
    records: list[Record] = vars(_thread).setdefault("records", [])
    return records


def is_variable(tensor: Tensor) -> bool:
    """Whether the tensor is trainable: a leaf that requires gradients of its own accord."""
    return tensor.is_leaf and tensor.requires_grad and id(tensor) not in _borrowers


@contextmanager
def requiring_grad(tensor: Tensor) -> Iterator[None]:
    """Makes the tensor require gradients until the last of those who asked for it is done."""
    key = id(tensor)
    with _borrowers_lock:
        if borrowed := key in _borrowers or not tensor.requires_grad:
            tensor.requires_grad_(True)
            _borrowers[key] = _borrowers.get(key, 0) + 1
    try:
        yield
    finally:
        if borrowed:
            with _borrowers_lock:
                _borrowers[key] -= 1
                if not _borrowers[key]:
                    del _borrowers[key]
                    tensor.requires_grad_(False)


class Record:
    """The watched tensors and the recorded operations of one tape."""

    def __init__(self) -> None:
        self.watched: dict[int, Tensor] = {}
        self.shares_graph = False
        # A backward pass on a GPU runs in another thread, which numbers its nodes by itself.
        self.backward_nodes: set[Node] = set()
        self._spans: list[range] = []

    @property
    def active(self) -> bool:
        return self in recording()

    def start(self) -> None:
        self._spans.append(range(_get_sequence_nr(), sys.maxsize))
        for other in recording():
            other.shares_graph = self.shares_graph = True
        recording().append(self)

    def stop(self) -> None:
        if self.active:
            recording().remove(self)
            self._spans[-1] = range(self._spans[-1].start, _get_sequence_nr())

    def covers(self, node: Node) -> bool:
        """Whether the operation was recorded."""
        number = node._sequence_nr()
        for span in self._spans:
            if number in span:
                return True
        return node in self.backward_nodes


def walk(
    tensors: Iterable[Tensor], passable: Callable[[Node], bool] = lambda node: True
) -> tuple[set[Node], list[Node]]:
    """The nodes that the tensors came from, and those among them at which the walk had to stop."""
    reached = {tensor.grad_fn for tensor in tensors if tensor.grad_fn is not None}
    pending, ends = list(reached), []
    while pending:
        node = pending.pop()
        if not passable(node):
            ends.append(node)
            continue
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in reached:
                reached.add(earlier)
                pending.append(earlier)
    return reached, ends
