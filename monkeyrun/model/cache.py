"""A frozen encoder's results, kept on disk."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from monkeyrun import trust
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Part, Plan, Run, once_per_batch
from monkeyrun.graph.fingerprint import fingerprint
from monkeyrun.graph.part import inputs_of, walk
from monkeyrun.model.layers import OneLayer
from monkeyrun.model.relay import Relay, relaying
from monkeyrun.model.shelf import Shelf
from monkeyrun.model.stateful import Layered, Stateful, TemporalStateful


def Cached(encoder: Stateful | Layered, directory: str) -> Part:
    """A frozen encoder's results, computed once for each example and kept across epochs and runs.

    An entry is found by a hash of the encoder's weights, settings and code, and of the example. So
    any experiments may share a `directory`, also at the same time, and deleting it is always safe.
    When one layer is asked for, all are stored. No trainer may update the encoder.
    """
    if isinstance(encoder, OneLayer):  # the other layers come with it, for the runs that want those
        cache = cast(Layered, Cached(encoder.encoder, directory))
        return relaying(_LayerOfCache, encoder)(cache, encoder.indices[0])
    return relaying(_Cached, encoder)(encoder, directory)


class _LayerOfCache(OneLayer):
    def inner_parts(self) -> dict[str, Part]:
        return {"layers": self.encoder}


class _Place:
    """Where an encoder's entries are, for as long as its weights stay as they are."""

    fingerprint = ""  # a cache behind another one does not change what that one holds

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)
        self._is_writable = trust.is_trusted()
        self._stamp: object = None

    def shelf(self, encoder: Part, run: Run) -> Shelf:
        model, parts = run.plan.model, walk([encoder], inputs_of)
        tensors = [tensor for part in parts for tensor in (*part.parameters(), *part.buffers())]
        stamp = [(id(tensor), tensor._version) for tensor in tensors], model.precision, model.dtype
        if stamp != self._stamp:  # torch counts a tensor's changes, so hashing is rarely needed
            key = fingerprint([encoder, model.precision, str(model.dtype)])
            self._shelf, self._stamp = Shelf(self._directory / key, self._is_writable), stamp
        return self._shelf


class _Cached(Relay):
    def __init__(self, encoder: Stateful | Layered, directory: str) -> None:
        super().__init__(encoder)
        if Path(directory).is_file():
            raise UserError(f"{directory} is a file", "name a folder", key="directory")
        self.encoder = encoder
        self._place = _Place(directory)

    def check_updates(self, updated: Collection[Tensor]) -> None:
        for part in walk([self.encoder], inputs_of):
            if any(parameter in updated for parameter in part.parameters()):
                raise UserError(
                    f"gradients would reach {part.name}, whose results are cached",
                    "let every head read it through a view of model.gradient_blocking that never "
                    "unblocks, or remove the cache",
                    key="encoder",
                )

    @once_per_batch
    def _examples(self, run: Run) -> list[str]:
        """A hash of each example's input."""
        series = Plan(run.plan.model, [self.encoder], Context.PREDICT).series()
        columns = [own for name in series for own in (run.batch[name], run.batch.lines(name))]
        return [fingerprint([own[row] for own in columns]) for row in range(len(run.batch))]

    def relay(self, run: Run, member: str, *arguments: int) -> Tensor:
        if self in run.plan.recording:
            cause = f"no gradient can pass through the cache {self.name}"
            raise UserError(cause, "remove the cache, or what asks for that gradient")
        shelf = run.once(self._place, lambda: self._place.shelf(self.encoder, run))
        names = [_name(example, member, arguments) for example in self._examples(run)]
        found = shelf.get(names)
        fresh: dict[str, Tensor] = {}
        if missing := [row for row, entry in enumerate(found) if entry is None]:
            fresh = self._compute(run, member, missing)
            if run.context is not Context.PREDICT:  # a server would fill the disk
                shelf.add(fresh)
        entries = [fresh[n] if own is None else own for n, own in zip(names, found, strict=True)]
        if not self._has_time(member):
            return torch.stack(entries).to(run.device)
        padded = nn.utils.rnn.pad_sequence(entries, batch_first=True)
        if not padded.shape[1]:
            padded = padded.new_zeros(len(entries), 1, *padded.shape[2:])
        return padded.to(run.device)

    def _has_time(self, member: str) -> bool:
        return member != "output" and isinstance(self.encoder, TemporalStateful)

    def _compute(self, run: Run, member: str, rows: list[int]) -> dict[str, Tensor]:
        """The entries of some examples, without padding. All caches that miss them share a run."""
        encoder = self.encoder
        entries: dict[str, Tensor] = {}
        examples = [self._examples(run)[row] for row in rows]
        plan = Plan(run.plan.model, [encoder], Context.PREDICT)
        aside = run.once(("uncached", *rows), lambda: Run(plan, run.batch.select(rows)))
        calls: list[tuple[int, ...]] = [()]
        if isinstance(encoder, Layered) and member == "layer_states":
            calls = [(index,) for index in range(len(encoder.layer_sizes))]
        plan.set_modes()
        for arguments in calls:
            values = list(getattr(encoder, member)(aside, *arguments).cpu())
            if isinstance(encoder, TemporalStateful) and self._has_time(member):
                values = [own[:n] for own, n in zip(values, encoder.lengths(aside), strict=True)]
            entries |= {
                _name(e, member, arguments): v for e, v in zip(examples, values, strict=True)
            }
        run.plan.set_modes()
        return entries


def _name(example: str, member: str, arguments: tuple[int, ...]) -> str:
    return "/".join([example, member, *map(str, arguments)])
