"""A Neural Monkey checkpoint's variables as the tensors of a model."""

from __future__ import annotations

import re
from pathlib import Path

from torch import Tensor

from monkeyrun.errors import Location
from monkeyrun.graph import Model

_BOOKKEEPING = re.compile(
    r"(trainer[^/]*/)?"
    r"(global_step|beta\d_power|gradient_buffer|loss_buffers|cumulator_counter|Variable)"
    r"(_\d+)?(/|$)"
)
_MOST_NAMES = 8


def convert(prefix: Path, model: Model) -> tuple[dict[str, Tensor], str]:
    """The tensors under the model's keys, and a hint in case they turn out not to fit.

    A variable that the model has no place for keeps its TensorFlow name. The optimizer's state, and
    variables that never had an effect, are dropped.
    """
    # These import every class of part, which a run without such a checkpoint need not wait for.
    from monkeyrun.compat.tf_bundle import Bundle
    from monkeyrun.compat.tf_decoders import convert_decoder
    from monkeyrun.compat.tf_encoders import convert_encoder
    from monkeyrun.compat.tf_scope import Conversion, Scope

    bundle = Bundle(prefix)
    variables = {name: bundle.read(name) for name in _model_variables(bundle.names)}
    keys = {part: set(own) for part, own in model.tensors_by_part().items()}
    conversion = Conversion(Location(str(bundle.index)), variables, keys)
    for part in reversed(model.parts):  # a part may convert for its inputs, so it goes first
        convert_encoder(part, Scope.of(conversion, part))
        convert_decoder(part, Scope.of(conversion, part))
    surplus = {name: tensor for name, tensor in variables.items() if name not in conversion.used}
    sentences = [*conversion.advice, *_absent(list(conversion.absent), list(variables))]
    return conversion.tensors | surplus, "; ".join(sentences)


def _model_variables(names: list[str]) -> list[str]:
    """An optimizer's slot is named after its variable: `<variable>/Adam_1`."""
    known = set(names)
    return [n for n in names if not _BOOKKEEPING.match(n) and n.rpartition("/")[0] not in known]


def _absent(absent: list[str], present: list[str]) -> list[str]:
    """Names first what is lacking in a part that the checkpoint has, and then whole parts."""
    parts = dict.fromkeys(map(_part_of, present))
    single = [name for name in absent if _part_of(name) in parts]
    whole = dict.fromkeys(f"{_part_of(name)}/*" for name in absent if _part_of(name) not in parts)
    names = [*single[:_MOST_NAMES], *whole]
    if not names:
        return []
    more = f" and {len(single) - _MOST_NAMES} more" if len(single) > _MOST_NAMES else ""
    sentences = [f"the TensorFlow checkpoint lacks {', '.join(names)}{more}"]
    return sentences + [f"its parts are named {', '.join(parts)}"] * bool(whole and parts)


def _part_of(variable: str) -> str:
    return variable.partition("/")[0]
