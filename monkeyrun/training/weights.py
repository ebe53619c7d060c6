"""A model's weights in files: saving them, and loading them wholly or not at all."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from monkeyrun.compat import tf_checkpoint
from monkeyrun.errors import Location, UserError
from monkeyrun.graph import Model, Part
from monkeyrun.graph.part import walk
from monkeyrun.training import tensor_file

log = logging.getLogger(__name__)


def weights_path(prefix: str | Path) -> Path:
    return Path(f"{str(prefix).removesuffix('.safetensors')}.safetensors")


def find_checkpoint(prefix: str | Path) -> Path | None:
    """Our file for the prefix, or else TensorFlow's index. `<prefix>.best` names a prefix."""
    path = Path(prefix)
    if path.suffix == ".best" and path.is_file():
        path = path.with_name(Path(path.read_text(errors="replace").strip()).name or "?")
    return next((p for p in (weights_path(path), Path(f"{path}.index")) if p.is_file()), None)


def no_checkpoint(prefix: str | Path) -> UserError:
    return UserError(
        f"there is no checkpoint {prefix}: no {weights_path(prefix)} and no {prefix}.index",
        "name a prefix such as runs/first/variables.data",
    )


def save_weights(
    model: Model, prefix: str | Path, parts: Iterable[Part] | None = None, **header: Any
) -> None:
    """Writes all parts, or some with their inner parts and those whose weights they use."""
    chosen = walk(parts or model.parts, lambda p: [*p.inner_parts().values(), *p.lenders()])
    by_part = model.tensors_by_part()
    tensors = {key: tensor for part in chosen for key, tensor in by_part[part].items()}
    vocabularies = {p.name: marks for p in chosen if (marks := p.vocabulary_fingerprints())}
    tensor_file.write(weights_path(prefix), tensors, {"vocabularies": vocabularies, **header})


def save_parts(model: Model, **header: Any) -> None:
    """Writes each part that has a `save_checkpoint`."""
    by_prefix = _parts_by_prefix(model, lambda part: part.settings.save_checkpoint)
    for prefix, parts in by_prefix.items():
        save_weights(model, prefix, parts, **header)


def _parts_by_prefix(
    model: Model, prefix_of: Callable[[Part], str | None]
) -> dict[str, list[Part]]:
    by_prefix: dict[str, list[Part]] = {}
    for part in model.parts:
        if (prefix := prefix_of(part)) is not None:
            by_prefix.setdefault(prefix, []).append(part)
    return by_prefix


@dataclass
class Checkpoint:
    """Tensors under our keys, and fingerprints of the vocabularies that they were trained with."""

    path: Path
    tensors: dict[str, Tensor]
    vocabularies: dict[str, list[str]] = field(default_factory=dict)
    hint: str = ""

    @classmethod
    def read(cls, prefix: str | Path, model: Model) -> Checkpoint:
        """TensorFlow's variables can be told apart only with the model that they belong to."""
        path = find_checkpoint(prefix)
        if path is None:
            raise no_checkpoint(prefix)
        if path.suffix == ".index":
            tensors, hint = tf_checkpoint.convert(path.with_suffix(""), model)
            return cls(path, tensors, hint=hint)
        tensors, header = tensor_file.read(path)
        return cls(path, tensors, header.get("vocabularies", {}))

    def load(self, model: Model, parts: Collection[Part] | None = None) -> None:
        """Loads all parts, or some. Any misfit is an error, after which nothing has changed."""
        by_part = {p: own for p, own in model.tensors_by_part().items() if p in (parts or [p])}
        wanted = {key: tensor for own in by_part.values() for key, tensor in own.items()}
        known = model.tensors()
        prefixes = tuple(part.name + mark for part in by_part for mark in "./")
        surplus = [key for key in self.tensors if key not in known and key.startswith(prefixes)]
        self._copy(wanted, by_part, surplus)

    def load_what_fits(self, model: Model) -> None:
        """A warm start: the model may have more than the checkpoint, or less, as is logged."""
        by_part = model.tensors_by_part()
        found = {p: [key for key in own if key in self.tensors] for p, own in by_part.items()}
        known = model.tensors()
        wanted = {key: known[key] for keys in found.values() for key in keys}
        self._copy(wanted or known, [part for part, keys in found.items() if keys], [])
        for part, own in by_part.items():
            if own:
                origin = self.path if found[part] else "its initial values"
                share = f" ({len(found[part])} of {len(own)} tensors)"
                log.info("%s starts from %s%s", part.name, origin, share if found[part] else "")
        if missing := [key for key in known if key not in wanted]:
            log.warning("missing in %s: %s. %s", self.path, ", ".join(missing), self.hint)
        if unused := [key for key in self.tensors if key not in known]:
            log.warning("unused in %s: %s", self.path, ", ".join(unused))

    def _copy(
        self, wanted: dict[str, Tensor], parts: Iterable[Part], surplus: Sequence[str]
    ) -> None:
        where = Location(str(self.path))
        for part in parts:
            marks = part.vocabulary_fingerprints()
            if self.vocabularies.get(part.name, marks) != marks:
                raise UserError(
                    f"{part.name} was trained with another vocabulary",
                    f"use the one in {self.path.parent / 'assets'}, with vocabulary.from_json, "
                    "or the same pretrained model; or give a new part another name",
                    where=where,
                )
        problems = [f"{key} is not in the model" for key in surplus]
        for key, tensor in wanted.items():
            if key not in self.tensors:
                problems.append(f"{key} is missing")
            elif (shape := self.tensors[key].shape) != tensor.shape:
                problems.append(
                    f"{key} is {list(shape)} here, and {list(tensor.shape)} in the model"
                )
            elif not self.tensors[key].float().isfinite().all():
                problems.append(f"{key} holds NaN or infinity")
        if problems:
            cause = "\n    ".join(["the checkpoint does not fit the model:", *problems])
            fix = self.hint or "give the parts the names and sizes that they were trained with"
            raise UserError(cause, fix, where=where)
        for key, tensor in wanted.items():
            tensor.copy_(self.tensors[key])


def load_average(model: Model, prefixes: Sequence[str | Path]) -> None:
    """Gives the model the mean of the checkpoints, each of which must fit it."""
    tensors = model.tensors()
    sums = {key: torch.zeros_like(tensor, dtype=torch.float64) for key, tensor in tensors.items()}
    for prefix in prefixes:
        Checkpoint.read(prefix, model).load(model)
        for key, tensor in tensors.items():
            sums[key] += tensor
    for key, tensor in tensors.items():
        tensor.copy_(sums[key] / len(prefixes))


def warm_start(model: Model, initial_variables: str | None) -> None:
    """Loads `initial_variables`, or else each part's `load_checkpoint`."""
    by_prefix = _parts_by_prefix(model, lambda part: part.settings.load_checkpoint)
    if initial_variables is not None:
        if by_prefix:
            log.warning("load_checkpoint has no effect, since initial_variables is set")
        Checkpoint.read(initial_variables, model).load_what_fits(model)
        return
    for prefix, parts in by_prefix.items():
        checkpoint = Checkpoint.read(prefix, model)
        checkpoint.load(model, parts)
        for part in parts:
            log.info("%s starts from %s", part.name, checkpoint.path)
