"""Parts' tensors as outputs."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from monkeyrun.bounds import Natural
from monkeyrun.decoders import CTCDecoder
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Members, PositionwiseHead, TokenHead
from monkeyrun.errors import UserError, suggest
from monkeyrun.graph import Context, Part, Run
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.runners.base_runner import Runner

log = logging.getLogger(__name__)


class Selection(Part):
    """Some members of some parts, as one root."""

    def __init__(self, parts: Sequence[Part], members: Sequence[str]) -> None:
        super().__init__()
        self.parts = list(parts)
        self.members = list(members)
        for part, member in zip(parts, members, strict=True):
            if member not in (known := _tensor_members(part)):
                raise UserError(f"{part.name} has no tensor {member}", suggest(member, known))
        self.scored = [p for p, m in zip(parts, members, strict=True) if m.startswith("train_")]

    def required_series(self, context: Context) -> list[str]:
        return [series for part in self.scored for series in part.required_series(context)]

    def arrays(self, run: Run) -> list[dict[str, NDArray[Any]]]:
        """For each example, each member without its padding, under the key `part/member`."""
        examples: list[dict[str, NDArray[Any]]] = [{} for _ in range(len(run.batch))]
        for part, member in zip(self.parts, self.members, strict=True):
            rows, lengths = getattr(part, member)(run).cpu().numpy(), _lengths(part, member, run)
            for index, example in enumerate(examples):
                row = rows[index]
                example[f"{part.name}/{member}"] = row[: lengths[index]] if lengths else row
        return examples


def _tensor_members(part: Part) -> list[str]:
    methods = inspect.getmembers(type(part), inspect.isfunction)
    signatures = {name: inspect.signature(method) for name, method in methods if name[0] != "_"}
    return [
        name
        for name, signature in signatures.items()
        if list(signature.parameters) == ["self", "run"]
        and signature.return_annotation in (Tensor, "Tensor", "torch.Tensor", signature.empty)
    ]


def _lengths(part: Part, member: str, run: Run) -> list[int]:
    """The real lengths of a member whose second axis is time, else nothing."""
    if isinstance(part, TokenHead) and member.startswith("train_"):
        return list(part.targets(run).lengths)
    if isinstance(part, AutoregressiveDecoder) and member.startswith("runtime_"):
        return part.greedy([(part, run)]).lengths.tolist()
    if isinstance(part, CTCDecoder) and member == "log_probabilities":
        return part.encoder.lengths(run).tolist()
    temporal = member.startswith("temporal_") or member in ("logits", "features")
    if isinstance(part, TemporalStateful | PositionwiseHead) and temporal:
        return part.lengths(run).tolist()
    return []


class TensorRunner(Runner[Selection]):
    """For each example, a map from `part/member` to an array; the bare array if `single_tensor`.

    `tensors` names one member of each of `modelparts`. An ensemble gives a tuple, unless
    `select_session` picks a member, from 0. Every tensor here is batch-first, so `batch_dims` is
    not needed, and there are no `tensors_by_name`.
    """

    def __init__(
        self,
        output_series: str,
        modelparts: Sequence[Part],
        tensors: Sequence[str],
        batch_dims: Sequence[int] = (),
        tensors_by_name: Sequence[str] = (),
        batch_dims_by_name: Sequence[int] = (),
        select_session: Natural | None = None,
        single_tensor: bool = False,
    ) -> None:
        if len(modelparts) != len(tensors) or (single_tensor and len(tensors) != 1):
            raise UserError("tensors needs one name for each of modelparts, and single_tensor one")
        super().__init__(output_series, Selection(modelparts, tensors))
        self.part.name = output_series
        self.needs_references = bool(self.part.scored)
        self.select_session = select_session
        self.single_tensor = single_tensor
        for name in tensors_by_name:
            log.warning("tensors_by_name has no effect: there is no graph with a tensor %s", name)

    def outputs(self, members: Members[Selection]) -> list[Any]:
        if self.select_session is not None:
            if self.select_session >= len(members):
                raise UserError(f"select_session must be below the ensemble's size, {len(members)}")
            members = [members[self.select_session]]
        outputs: list[list[Any]] = [selection.arrays(run) for selection, run in members]
        if self.single_tensor:
            outputs = [[array for item in own for array in item.values()] for own in outputs]
        return outputs[0] if len(outputs) == 1 else list(zip(*outputs, strict=True))


class RepresentationRunner(TensorRunner):
    """One member of an encoder, as an array for each example."""

    def __init__(
        self,
        output_series: str,
        encoder: Part,
        attribute: str = "output",
        select_session: Natural | None = None,
    ) -> None:
        super().__init__(
            output_series, [encoder], [attribute], select_session=select_session, single_tensor=True
        )
