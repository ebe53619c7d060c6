"""From objectives to an update."""

from __future__ import annotations

import functools
import re
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from monkeyrun.autodiff import GradientTape
from monkeyrun.bounds import Positive, Weight
from monkeyrun.dataset import Batch, Dataset
from monkeyrun.decoders.head import Loss
from monkeyrun.errors import UserError, suggest
from monkeyrun.graph import Context, Model, Part, Plan, Run
from monkeyrun.graph.part import OptimizerFactory, inputs_of, walk
from monkeyrun.graph.plan import LAST_STEP
from monkeyrun.trainers.base_trainer import Rig, Trainer
from monkeyrun.trainers.gradients import Gradients
from monkeyrun.trainers.health import check_gradients, check_losses, exported_tensors
from monkeyrun.trainers.objective import Objective
from monkeyrun.trainers.optimizers import Optimizer


class GenericTrainer(Trainer):
    """Minimises the objectives' weighted sum, plus l1_weight·Σ|θ| + l2_weight·Σθ².

    It updates and regularises only what their gradients reach, and regularises no bias. `clip_norm`
    limits the norm of each tensor's gradient, and `clip_global_norm` that of all together.
    `var_scopes` are regular expressions, one of which must match the start of a parameter's name
    for it to be updated. The default optimizer is Adam at a rate of 1e-4.
    """

    batches_per_update = 1

    def __init__(
        self,
        objectives: Sequence[Objective],
        l1_weight: Weight = 0.0,
        l2_weight: Weight = 0.0,
        clip_norm: Positive | None = None,
        optimizer: OptimizerFactory | None = None,
        var_scopes: Sequence[str] | None = None,
        clip_global_norm: Positive | None = None,
    ) -> None:
        if not objectives:
            raise UserError("there is nothing to train", "list at least one decoder or objective")
        self.objectives = [term for objective in objectives for term in objective.terms()]
        self.l1_weight, self.l2_weight = l1_weight, l2_weight
        self.clip_norm, self.clip_global_norm = clip_norm, clip_global_norm
        self.optimizer = optimizer or functools.partial(torch.optim.Adam, lr=1e-4)
        try:
            self.scopes = [re.compile(scope) for scope in var_scopes or [""]]
        except re.error as error:
            raise UserError(f"var_scopes holds no regular expression: {error}") from None

    def roots(self) -> list[Part]:
        return [objective.decoder for objective in self.objectives]

    def plans(self, model: Model, step: int) -> list[tuple[Plan, Dataset | None]]:
        return [(self._make_plan(model, step), None)]

    def _make_plan(self, model: Model, step: int) -> Plan:
        owners = {name: part for part, name, _ in model.named_parameters()}
        for scope in self.scopes:
            if not any(map(scope.match, owners)):
                cause = f"var_scopes: no parameter's name starts with {scope.pattern!r}"
                raise UserError(cause, suggest(scope.pattern, {p.name for p in owners.values()}))

        def selects(name: str) -> bool:
            in_scope = any(scope.match(name) for scope in self.scopes)
            return in_scope and owners[name].settings.learning_rate_scale > 0

        return Plan(model, self.roots(), Context.TRAIN, step=step, selects=selects)

    def attach(self, rig: Rig) -> None:
        self._rig = rig
        self._plan_for(0)
        ever_updated = self._make_plan(rig.model, LAST_STEP).parameters
        if not ever_updated:
            raise UserError("the trainer has no parameter to update", "check its var_scopes")
        self._optimizers: dict[Tensor, Optimizer] = {}
        self._l1: dict[Tensor, float] = {}
        self._l2: dict[Tensor, float] = {}
        for part, name, parameter in rig.model.named_parameters():
            if name in ever_updated:
                own = part.settings
                self._optimizers[parameter] = rig.optimizer(own.optimizer or self.optimizer)
                self._optimizers[parameter].manage(name, parameter, own.learning_rate_scale)
                if "bias" not in name.removeprefix(part.name):
                    self._l1[parameter] = self.l1_weight
                    self._l2[parameter] = self.l2_weight if own.l2_weight is None else own.l2_weight
        self._clear()

    def _plan_for(self, step: int) -> None:
        self._plan = self._make_plan(self._rig.model, step)
        # Autograd adds gradients up in the order in which their nodes were made. Objectives that
        # only look at what others train come last, so that they cannot change that order.
        self._order = sorted(self.objectives, key=self._is_onlooker)

    def _clear(self) -> None:
        # Each objective is divided by its own size, which is known only when the update is due.
        separate = self.objectives if self.batches_per_update > 1 else self.objectives[:1]
        self._sums = [Gradients() for _ in separate]
        self._sizes = [0] * len(self.objectives)
        self._batches = 0

    def train(self, batch: Batch, number: Hashable, step: int) -> int:
        group, tally = self._rig.group, self._rig.tally
        if any(p.passes_gradient(step) == self._plan.blocks(p) for p in self._plan.parts):
            self._plan_for(step)
        run = Run(self._plan, group.shard(batch), (number, group.rank))
        parameters = list(self._plan.parameters.values())
        with GradientTape(persistent=len(self._sums) > 1) as tape:
            losses = self._losses(run)
            *sizes, tokens = group.add([*(loss.size for loss in losses), self._tokens(losses)])
            targets = self._targets(losses, sizes)
        for total, target in zip(self._sums, targets, strict=True):
            if target.requires_grad:
                total.add(
                    Gradients(zip(parameters, tape.gradient(target, parameters), strict=True))
                )

        totals = torch.stack([loss.total.detach().float() for loss in losses])
        group.add_in_place([totals])
        if totals.is_cpu:
            check_losses(self.objectives, totals, run, step + 1)
        for objective, own_total, size in zip(self.objectives, totals, sizes, strict=True):
            tally.add(objective, own_total, size)
        tally.tokens += tokens
        self._sizes = [old + new for old, new in zip(self._sizes, sizes, strict=True)]
        self._batches += 1
        return self._update(step, run) if self._batches == self.batches_per_update else 0

    def _losses(self, run: Run) -> list[Loss]:
        if not len(run.batch):  # fewer examples than processes
            return [Loss(torch.zeros((), device=run.device), 0)] * len(self.objectives)
        losses = {objective: objective.loss(run) for objective in self._order}
        return [losses[objective] for objective in self.objectives]

    def _is_onlooker(self, objective: Objective) -> bool:
        reached = self._plan.reached_from([objective.decoder])
        seen = set(walk([objective.decoder], inputs_of)).difference(reached)
        return not self._plan.recording.isdisjoint(seen)

    def _tokens(self, losses: list[Loss]) -> int:
        """Each target series counts once, however many objectives read it."""
        series = (objective.decoder.data_id for objective in self.objectives)
        counts = (loss.size if loss.tokens is None else loss.tokens for loss in losses)
        return sum(dict(zip(series, counts, strict=True)).values())

    def _targets(self, losses: list[Loss], sizes: list[int]) -> list[Tensor]:
        """What to differentiate, for each of `_sums`."""
        if self.batches_per_update > 1:
            return [loss.total for loss in losses]
        terms = zip(self.objectives, losses, sizes, strict=True)
        return [torch.stack([loss.total * _factor(o, size) for o, loss, size in terms]).sum()]

    def flush(self, step: int) -> int:
        return self._update(step, None) if self._batches else 0

    def _update(self, step: int, run: Run | None) -> int:
        gradients = Gradients()
        for objective, total, size in zip(self.objectives, self._sums, self._sizes, strict=False):
            total.scale(_factor(objective, size) if self.batches_per_update > 1 else 1)
            gradients.add(total)
        self._clear()
        gradients.sum_over(self._rig.group, list(self._optimizers))
        if not gradients.of:
            return 1
        gradients.regularize(self._l1, self._l2)
        norms = gradients.norms()
        if norms.is_cpu:  # a GPU's weights are checked at each report and save instead
            check_gradients(self._rig.model, gradients, norms, run, step + 1)
        gradients.clip(norms, self.clip_norm, self.clip_global_norm)
        self._rig.exported |= exported_tensors(self._plan, gradients, run)
        for optimizer in dict.fromkeys(self._optimizers.values()):
            own = {p: g for p, g in gradients.of.items() if self._optimizers[p] is optimizer}
            optimizer.apply(own, step)
        return 1

    def is_accumulating(self) -> bool:
        return self._batches > 0

    def state_dict(self) -> dict[str, Any]:
        return {"objectives": [objective.state_dict() for objective in self.objectives]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for objective, own in zip(self.objectives, state["objectives"], strict=True):
            objective.load_state_dict(own)


def _factor(objective: Objective, size: int) -> float:
    return objective.weight / max(size, 1)
