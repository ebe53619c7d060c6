"""Looking at a training run's numbers: whether they are finite, and those that users export."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from monkeyrun.errors import RunError
from monkeyrun.graph import Model, Plan, Run
from monkeyrun.trainers.gradients import Gradients
from monkeyrun.trainers.objective import Objective


def check_gradients(
    model: Model, gradients: Gradients, norms: Tensor, run: Run | None, step: int
) -> None:
    """Stops a diverged run before its update, and names the part where the trouble starts."""
    if norms.isfinite().all():
        return
    _find_origin(model, run, step)
    broken = {p for p, norm in zip(gradients.of, norms, strict=True) if not norm.isfinite()}
    part, name, _ = next(entry for entry in model.named_parameters() if entry[2] in broken)
    raise _diverged(step, f"the gradient of {name}, in the part {part.name}, is not finite")


def check_losses(objectives: Sequence[Objective], totals: Tensor, run: Run, step: int) -> None:
    """A loss can be NaN while its gradients are finite, or zero."""
    for objective, total in zip(objectives, totals.tolist(), strict=True):
        if not math.isfinite(total):
            _find_origin(run.plan.model, run, step)
            raise _diverged(step, f"the loss of the part {objective.decoder.name} is not finite")


def check_means(means: Mapping[str, float], step: int) -> None:
    """The losses since the last report, for a device that is not asked after every batch."""
    for name, mean in reversed(list(means.items())):
        if not math.isfinite(mean):
            raise _diverged(step, f"{name} is not finite")


def _find_origin(model: Model, run: Run | None, step: int) -> None:
    check_weights(model, step - 1)
    if run is not None:
        for part in run.plan.parts:
            for member, result in run.results_of(part).items():
                if isinstance(result, Tensor) and not result.isfinite().all():
                    raise _diverged(step, f"{member} of the part {part.name} is not finite")


def check_weights(model: Model, step: int) -> None:
    """Weights whose squares overflow count as infinite: nothing can be computed with them."""
    for part, tensors in model.tensors_by_part().items():
        for name, tensor in tensors.items():
            if tensor.is_floating_point() and not torch.linalg.vector_norm(tensor).isfinite():
                raise _diverged(step, f"{name}, in the part {part.name}, has overflowed")


def _diverged(step: int, symptom: str) -> RunError:
    return RunError(
        f"training diverged at step {step}: {symptom}. Nothing from then on was saved\n"
        "  fix: lower the learning rate, or set clip_norm"
    )


def exported_tensors(plan: Plan, gradients: Gradients, run: Run | None) -> dict[str, Tensor]:
    """The results, parameters and gradients of the parts with `export_metrics`, by tag."""
    exported = {}
    values = dict(zip(gradients.of, gradients.values(), strict=True))
    for part in (part for part in plan.parts if part.settings.export_metrics):
        for member, result in run.results_of(part).items() if run else ():
            if isinstance(result, Tensor):
                exported[f"{part.name}/outputs/{member}"] = result.detach()
        for name, parameter in part.named_parameters():
            exported[f"{part.name}/parameters/{name}"] = parameter.detach()
            if parameter in values:
                exported[f"{part.name}/gradients/{name}"] = values[parameter]
    return exported
