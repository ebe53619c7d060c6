"""Backward passes over the part of PyTorch's graph that a tape recorded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from monkeyrun.autodiff.record import Record, recording, requiring_grad, walk


class Backward:
    """The recorded paths from some targets to those of the sources that they reach."""

    def __init__(
        self, record: Record, targets: Sequence[Tensor], sources: Sequence[Tensor], keep: bool
    ) -> None:
        self._record = record
        self._targets = targets
        self._nodes, ends = walk(targets, record.covers)
        self._unrecorded = [node for node in ends if node.next_functions]
        leaves = {id(getattr(node, "variable", None)) for node in ends} | set(map(id, targets))
        self._sources = [s for s in sources if id(s) in leaves or s.grad_fn in self._nodes]
        # Buffers are freed during the pass only if no one else can want them.
        self._keep = keep or record.shares_graph or bool(self._unrecorded) or bool(recording())

    def gradients(self, weights: Sequence[Tensor]) -> dict[int, Tensor]:
        """By the source's id, the gradient of the sum of all targets times their weights."""
        with self._isolated():
            return self._run(weights, self._keep)

    def stacked_gradients(self, weights: Tensor, vectorize: bool) -> dict[int, Tensor]:
        """For one target and weights (n, *target), dense gradients (n, *source) by source's id."""
        if not len(weights):
            return {id(source): source.new_zeros(0, *source.shape) for source in self._sources}
        # A hand-written backward pass may give its tensors' addresses to native code.
        vectorize &= not any(isinstance(node, BackwardCFunction) for node in self._nodes)
        with self._isolated():
            if vectorize:
                with suppress(RuntimeError):  # some of PyTorch's own cannot be batched either
                    return self._run([weights], keep=True, batched=True)
            rows = [self._run([row], keep=True) for row in weights]
            return {key: torch.stack([row[key].to_dense() for row in rows]) for key in rows[0]}

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        with ExitStack() as stack:
            for tensor in self._record.watched.values():
                stack.enter_context(requiring_grad(tensor))
            for node in self._unrecorded:
                stack.enter_context(node.register_hook(lambda grads, _: (None,) * len(grads)))
            yield

    def _run(
        self, weights: Sequence[Tensor], keep: bool, batched: bool = False
    ) -> dict[int, Tensor]:
        pairs = [pair for pair in zip(self._targets, weights, strict=True) if pair[0].requires_grad]
        sources = [source for source in self._sources if source.requires_grad]
        if not pairs or not sources:
            return {}
        gradients = torch.autograd.grad(
            [target for target, _ in pairs],
            sources,
            [weight for _, weight in pairs],
            retain_graph=keep,
            create_graph=bool(recording()),
            allow_unused=True,
            is_grads_batched=batched,
        )
        found = {id(s): g for s, g in zip(sources, gradients, strict=True) if g is not None}
        if recording():
            earlier, _ = walk([*self._targets, *weights])
            made = walk(found.values(), lambda node: node not in earlier)[0] - earlier
            for record in recording():
                record.backward_nodes |= {node for node in made if node.next_functions}
        return found
