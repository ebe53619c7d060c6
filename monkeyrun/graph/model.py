"""The owner of all parts, and so of everything that a checkpoint holds."""

from __future__ import annotations

import fnmatch
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from monkeyrun.errors import UserError, suggest
from monkeyrun.graph.part import Part, inputs_of, walk
from monkeyrun.graph.seeds import derive_seed, seeded
from monkeyrun.nn import FusedRNN

Precision = Literal["float32", "bf16"]


class PartError(UserError):
    """An error in the section of `part`, found when that section was already built."""

    def __init__(self, part: Part, cause: str, fix: str, key: str | None = None) -> None:
        super().__init__(cause, fix, key=key)
        self.part = part


class Model:
    """The parts behind some roots, named, initialised, tied together and on their device."""

    def __init__(
        self,
        roots: Iterable[Part],
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        precision: Precision = "float32",
    ) -> None:
        # Lenders come before their borrowers, so a shared tensor is found first at its owner.
        self.parts = walk(roots, lambda part: part.lenders() + inputs_of(part))
        self.seed = seed
        self.device = torch.device(device)
        self.dtype = dtype
        self.precision = precision
        self.labels = _label(self.parts)
        for part in self.parts:
            _initialize(part, seed)
            part.to(self.device, dtype)
        self._tie_parts()

    def named_parameters(self) -> Iterator[tuple[Part, str, nn.Parameter]]:
        """Each parameter once, with its owner and its full name."""
        seen: set[Tensor] = set()
        for part in self.parts:
            for name, parameter in part.named_parameters(prefix=part.name):
                if parameter not in seen:
                    seen.add(parameter)
                    yield part, name, parameter

    def tensors_by_part(self) -> dict[Part, dict[str, Tensor]]:
        """What a checkpoint holds, under its keys: writable views, with RNNs in canonical form."""
        seen: set[Tensor] = set()
        tensors: dict[Part, dict[str, Tensor]] = {part: {} for part in self.parts}
        for part in self.parts:
            for prefix, module in part.named_modules(prefix=part.name):
                own = {name: t for name, t in _own_tensors(module).items() if t not in seen}
                seen.update(own.values())
                if own and isinstance(module, FusedRNN):
                    own = module.canonical_views()
                tensors[part] |= {f"{prefix}.{name}": t.detach() for name, t in own.items()}
        return tensors

    def tensors(self) -> dict[str, Tensor]:
        """`tensors_by_part`, in one map."""
        return {key: t for own in self.tensors_by_part().values() for key, t in own.items()}

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint's tensors, and what only training needs: random streams and extra state."""
        extra = {key: module.get_extra_state() for key, module in self._with_extra_state().items()}
        return {"tensors": self.tensors() | self._streams(), "extra": extra}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        tensors = self.tensors() | self._streams()
        shapes = [{key: t.shape for key, t in own.items()} for own in (tensors, state["tensors"])]
        if differing := sorted({key for key, _ in shapes[0].items() ^ shapes[1].items()}):
            raise UserError(f"the saved state does not fit the model: {', '.join(differing)}")
        for key, tensor in tensors.items():
            tensor.copy_(state["tensors"][key])
        for key, module in self._with_extra_state().items():
            module.set_extra_state(state["extra"][key])

    def _modules(self) -> dict[str, nn.Module]:
        return dict(m for part in self.parts for m in part.named_modules(prefix=self.labels[part]))

    def _streams(self) -> dict[str, Tensor]:
        """The position of each RNN that has a seed of its own."""
        rnns = ((key, m) for key, m in self._modules().items() if isinstance(m, FusedRNN))
        seeded_rnns = ((key, rnn) for key, rnn in rnns if rnn.spec.seed or rnn.spec.seed2)
        return {f"{key}.stream_position": rnn.stream_position for key, rnn in seeded_rnns}

    def _with_extra_state(self) -> dict[str, nn.Module]:
        default = nn.Module.get_extra_state
        return {k: m for k, m in self._modules().items() if type(m).get_extra_state is not default}

    def _tie_parts(self) -> None:
        first_by_name: dict[str, Part] = {}
        for part in self.parts:
            namesake = first_by_name.setdefault(part.name, part)
            if part.settings.reuse is not None:
                _tie(part, part.settings.reuse, "reuse")
            elif namesake is not part:
                _tie(part, namesake, "name")


def _label(parts: list[Part]) -> dict[Part, str]:
    """Names the nameless, and tells apart the parts that share a name: `enc`, `enc#2`."""
    for position, part in reversed(list(enumerate(parts))):
        part.name = part.name or f"{type(part).__name__}_{position}"
        for suffix, inner in part.inner_parts().items():
            inner.name = f"{part.name}_{suffix}"
            own = inner.settings.initializers
            inner.settings = replace(
                part.settings, reuse=None, save_checkpoint=None, initializers=own
            )
    seen: Counter[str] = Counter()
    labels = {}
    for part in parts:
        seen[part.name] += 1
        labels[part] = part.name if seen[part.name] == 1 else f"{part.name}#{seen[part.name]}"
    return labels


def _initialize(part: Part, seed: int) -> None:
    parameters = dict(part.named_parameters())
    for suffix, inner in part.inner_parts().items():
        parameters |= inner.named_parameters(prefix=suffix)
    for pattern, initializer in part.settings.initializers or []:
        names = [name for name in parameters if re.match(fnmatch.translate(pattern), name)]
        if not names:
            cause = f"{part.name} has no parameter {pattern!r}"
            raise PartError(part, cause, suggest(pattern, parameters), "initializers")
        for name in names:
            try:
                with seeded(derive_seed(seed, part.name, name)), torch.no_grad():
                    initializer(parameters[name])
            except (ValueError, TypeError, RuntimeError) as error:
                cause = f"cannot initialize {part.name}.{name}: {error}"
                raise PartError(part, cause, "", "initializers") from error


def _own_tensors(module: nn.Module) -> dict[str, Tensor]:
    """A module's parameters and lasting buffers, without those of its submodules."""
    # An RNN's buffers are no weights: they hold an identity matrix, or a random stream's position.
    buffers = () if isinstance(module, FusedRNN) else module.named_buffers(recurse=False)
    lasting = {name: t for name, t in buffers if name not in module._non_persistent_buffers_set}
    return dict(module.named_parameters(recurse=False)) | lasting


def _tie(part: Part, owner: Part, key: str) -> None:
    """Gives `part` the tensors of `owner` that have the names of its own."""
    owners_modules = dict(owner.named_modules())
    for prefix, module in part.named_modules():
        offered = _own_tensors(owners_modules.get(prefix, nn.Module()))
        for name, tensor in _own_tensors(module).items():
            if name in offered and offered[name].shape == tensor.shape:
                setattr(module, name, offered[name])
            elif name in offered or key == "reuse":
                there = f"is {tuple(offered[name].shape)}" if name in offered else "does not exist"
                full_name = f"{prefix}.{name}".lstrip(".")
                raise PartError(
                    part,
                    f"cannot share the parameters of {owner.name}: {full_name} has the shape "
                    f"{tuple(tensor.shape)} here, and {there} there",
                    f"give both parts the same sizes, or change {key}",
                    key,
                )
