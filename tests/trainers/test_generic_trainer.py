import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from monkeyrun import functions
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.trainers import CostObjective, CrossEntropyTrainer, DelayedUpdateTrainer
from tests.trainers.workshop import VOCABULARY, attach, batch, changes, heads, sgd, snapshot

BATCH = batch("abc", "de", "f")
CLOSE = {"rtol": 1e-5, "atol": 1e-7}


def gradients_by_autograd(weights=(1.0, 1.0), l1=0.0, l2=0.0):
    roots = heads()
    plan = Plan(Model(roots, dtype=torch.float64), roots, Context.TRAIN)
    losses = [root.loss(Run(plan, BATCH)) for root in roots]
    total = sum(w * loss.total / loss.size for w, loss in zip(weights, losses, strict=True))
    for name, parameter in plan.parameters.items():
        if "bias" not in name:
            total = total + l1 * parameter.abs().sum() + l2 * parameter.square().sum()
    total.backward()
    return {name: parameter.grad for name, parameter in plan.parameters.items()}


def test_it_descends_the_weighted_and_regularised_loss():
    trainer = CrossEntropyTrainer(
        heads(), [0.5, 2.0], l1_weight=0.1, l2_weight=0.2, optimizer=sgd()
    )
    assert_close(changes(trainer, BATCH)[0], gradients_by_autograd((0.5, 2.0), 0.1, 0.2), **CLOSE)


def test_clip_norm_clips_each_tensor_and_clip_global_norm_all():
    gradients = gradients_by_autograd()
    norms = {name: gradient.norm() for name, gradient in gradients.items()}
    assert min(norms.values()) < 0.2 < max(norms.values())
    each = {name: g * 0.2 / max(norms[name], 0.2) for name, g in gradients.items()}
    assert_close(
        changes(CrossEntropyTrainer(heads(), clip_norm=0.2, optimizer=sgd()), BATCH)[0],
        each,
        **CLOSE,
    )
    whole = torch.stack(list(norms.values())).norm()
    trainer = CrossEntropyTrainer(heads(), clip_global_norm=0.2, optimizer=sgd())
    assert_close(
        changes(trainer, BATCH)[0], {n: g * 0.2 / whole for n, g in gradients.items()}, **CLOSE
    )


@pytest.mark.parametrize("batches_per_update", [2, 5])
def test_accumulated_batches_make_the_update_of_one(batches_per_update):
    def trainer(batches):
        objectives = list(map(CostObjective, heads(), [1.0, 3.0]))
        return DelayedUpdateTrainer(
            batches, objectives, l2_weight=0.1, clip_norm=0.5, optimizer=sgd()
        )

    short, long = ["a"], ["abcdefg", "hgfedcb", "abc"]
    apart, _ = changes(trainer(batches_per_update), batch(*short), batch(*long))
    assert_close(apart, changes(trainer(1), batch(*short, *long))[0], **CLOSE)


def test_var_scopes_choose_what_is_updated():
    trainer = CrossEntropyTrainer(
        heads(), l2_weight=1.0, var_scopes=["enc", r"dec\.output"], optimizer=sgd()
    )
    moved = {name for name, change in changes(trainer, BATCH)[0].items() if change.any()}
    assert {name.split(".")[0] for name in moved} == {"enc", "enc_input", "dec"}
    assert {name for name in moved if name.startswith("dec")} == {
        "dec.output.weight",
        "dec.output.bias",
    }


@pytest.mark.parametrize(
    ("settings", "rate", "l2"),
    [
        ({"learning_rate_scale": 0.25}, 0.25, 0.1),
        ({"learning_rate_scale": 0}, 0, 0.1),
        ({"optimizer": sgd(3.0)}, 3.0, 0.1),
        ({"l2_weight": 0.0}, 1.0, 0.0),
    ],
)
def test_a_part_s_own_settings_win(settings, rate, l2):
    found, _ = changes(
        CrossEntropyTrainer(heads(**settings), l2_weight=0.1, optimizer=sgd()), BATCH
    )
    own, others = gradients_by_autograd(l2=l2), gradients_by_autograd(l2=0.1)
    assert_close(
        found, {n: rate * own[n] if n.startswith("enc") else others[n] for n in own}, **CLOSE
    )


def test_a_schedule_sets_each_update_s_rate():
    schedule = functions.piecewise_function(functions.global_step(), [0.0, 2.0], [1])
    found, _ = changes(CrossEntropyTrainer(heads(), optimizer=sgd(schedule)), BATCH, BATCH)
    assert_close(found, {name: 2 * g for name, g in gradients_by_autograd().items()}, **CLOSE)


@pytest.mark.parametrize("batches_per_update", [1, 2])
def test_with_sgd_sparse_and_dense_updates_agree(batches_per_update):
    def updates(sparse):
        objectives = list(map(CostObjective, heads(sparse)))
        trainer = DelayedUpdateTrainer(batches_per_update, objectives, 0, 0, 0.05, sgd(), None, 0.1)
        return changes(trainer, batch("aab", "ab"), batch("bc"), batch("hh", "a"), BATCH)[0]

    assert_close(updates(True), updates(False), **CLOSE)


def test_sparse_adam_is_lazy_as_torch_s_is():
    batches = [batch("ab"), batch("cd"), batch("ac"), batch("d")]
    adam = partial(torch.optim.Adam, lr=0.1, eps=1e-30)
    trainer = CrossEntropyTrainer(heads(True)[1:], var_scopes=["enc_input"], optimizer=adam)
    found, before = changes(trainer, *batches)

    _, classifier = heads(True)
    plan = Plan(Model([classifier], dtype=torch.float64), [classifier], Context.TRAIN)
    name = "enc_input.embeddings.0.weight"
    reference = torch.optim.SparseAdam([plan.parameters[name]], lr=0.1, eps=1e-30)
    for own in batches:
        reference.zero_grad()
        classifier.loss(Run(plan, own)).total.backward()
        reference.step()
    assert_close(before[name] - found[name], plan.parameters[name].detach(), **CLOSE)
    assert not found[name][VOCABULARY.index("h")].any()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "Adadelta",
        "Adafactor",
        "Adagrad",
        "Adam",
        "AdamW",
        "Adamax",
        "ASGD",
        "NAdam",
        "RAdam",
        "RMSprop",
        "Rprop",
        "SGD",
    ],
)
def test_any_optimizer_learns_and_resumes_exactly(name, sparse):
    def start():
        rate = {"Adadelta": 1.0, "RAdam": 0.1}.get(name, 0.02)
        trainer = CrossEntropyTrainer(
            heads(sparse), optimizer=partial(getattr(torch.optim, name), lr=rate)
        )
        return trainer, attach(trainer, torch.float32)

    (trainer, rig), (twin, twins_rig), losses = start(), start(), []
    for step in range(6):
        if step == 3:
            twins_rig.model.load_state_dict(rig.model.state_dict())
            (own,), (theirs,) = rig.optimizers.values(), twins_rig.optimizers.values()
            theirs.load_state_dict(copy.deepcopy(own.state_dict()))
        for each in (trainer, twin) if step >= 3 else (trainer,):
            each.train(BATCH, step, step)
        losses.append(rig.tally.means()["loss"])
        rig.tally.clear()
    assert losses[-1] < losses[0]
    assert_close(snapshot(twins_rig.model), snapshot(rig.model), rtol=0, atol=0)
    assert all(parameter.grad is None for _, _, parameter in rig.model.named_parameters())
