import math
from functools import partial

import pytest
import torch

from monkeyrun.decoders import Decoder
from monkeyrun.evaluators import Accuracy
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.trainers import GenericTrainer
from monkeyrun.trainers.rl_trainer import ReinforceObjective
from monkeyrun.trainers.self_critical_objective import (
    SelfCriticalObjective,
    sentence_bleu,
    sentence_gleu,
)
from monkeyrun.vocabulary import END
from tests.trainers.workshop import VOCABULARY, attach, batch

A, B = VOCABULARY.index("a"), VOCABULARY.index("b")


def coin(limit, **chances):
    """A decoder that gives the same distribution at every step, and a run of it."""
    decoder = Decoder([], VOCABULARY, "target", limit, embedding_size=2, rnn_size=2)
    with torch.no_grad():
        decoder.output.weight.zero_()
        decoder.output.bias.fill_(-50)
        for word, chance in chances.items():
            decoder.output.bias[END if word == "end" else VOCABULARY.index(word)] = math.log(chance)
    return decoder, partial(Run, Plan(Model([decoder]), [decoder], Context.TRAIN))


def recording(reward):
    def function(hypotheses, references):
        function.samples.append(hypotheses[0])
        return reward(hypotheses[0])

    function.samples = []
    return function


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("subtract_baseline", [False, True])
def test_the_loss_is_the_formula_on_the_samples_drawn(normalize, subtract_baseline):
    decoder, run_on = coin(3, a=0.5, b=0.3, end=0.2)
    reward = recording(lambda words: float(words.count("a")))
    objective = ReinforceObjective(decoder, reward, subtract_baseline, normalize, 2.0, 0, 0.7, 4)
    objective.load_state_dict({"reward_sum": 5.0, "reward_count": 2})
    loss = objective.loss(run_on(batch("a", "b")))

    tempered = torch.tensor([0.5, 0.3, 0.2]).sqrt()
    chance = dict(zip(["a", "b", "</s>"], (tempered / tempered.sum()).log().tolist(), strict=True))
    scores = torch.tensor([sum(map(chance.get, [*s, "</s>"][:3])) for s in reward.samples]).view(
        4, 2
    )
    rewards = torch.tensor([float(s.count("a")) for s in reward.samples]).view(4, 2)
    rewards = rewards - subtract_baseline * (5 + rewards.sum()) / 10
    scores = (0.7 * scores).softmax(0) if normalize else scores
    assert loss.size == 2
    assert loss.total.item() == pytest.approx(-(rewards * scores).sum().item(), abs=1e-5)


def test_the_gradient_is_that_of_the_expected_reward():
    decoder, run_on = coin(1, a=0.25, b=0.75)
    loss = ReinforceObjective(decoder, Accuracy).loss(run_on(batch(*["a"] * 4000)))
    (gradient,) = torch.autograd.grad(loss.total / loss.size, decoder.output.bias)
    assert gradient[[A, B]].tolist() == pytest.approx([-0.25 * 0.75, 0.25 * 0.75], abs=0.02)


def test_rewards_alone_teach_the_reference():
    decoder, run_on = coin(2, a=0.3, b=0.5, end=0.2)
    objective = ReinforceObjective(decoder, Accuracy, subtract_baseline=True)
    trainer = GenericTrainer([objective], optimizer=partial(torch.optim.Adam, lr=0.1))
    attach(trainer, torch.float32)
    for step in range(30):
        trainer.train(batch(*["aa"] * 16), step, step)
    assert decoder.predict([(decoder, run_on(batch("aa")))]) == [[A, A]]


def test_ce_smoothing_adds_the_decoder_s_own_loss():
    decoder, _ = coin(3, a=0.5, end=0.5)
    trainer = GenericTrainer([ReinforceObjective(decoder, lambda *_: 0.0, ce_smoothing=0.25)])
    rig = attach(trainer, torch.float32)
    trainer.train(batch("aa", "a"), 0, 0)
    assert rig.tally.means()["loss"] == pytest.approx(0.25 * math.log(2))
    assert rig.tally.tokens == 5


def test_self_critical_training_favours_a_greedy_output_that_is_better():
    decoder, run_on = coin(3, a=0.6, end=0.4)
    # Greedy search gives "a a a". Along the reference "a </s>", the best tokens are "a a".
    objective = SelfCriticalObjective(decoder, lambda hypothesis, reference: len(hypothesis))
    loss = objective.loss(run_on(batch("a")))
    assert (loss.total.item(), loss.size) == (pytest.approx((3 - 2) * -3 * math.log(0.6)), 3)
    assert torch.autograd.grad(loss.total, decoder.output.bias)[0][A] < 0


def test_the_sentence_rewards():
    hypothesis, reference = [1, 2, 3, 3], [1, 2, 3, 4, 5]
    precision = 3 / 4 * (2 + 1) / (3 + 1) * (1 + 1) / (2 + 1) * (0 + 1) / (1 + 1)
    assert sentence_bleu(hypothesis, reference) == pytest.approx(
        math.exp(1 - 5 / 4) * precision**0.25
    )
    assert sentence_gleu(hypothesis, reference) == pytest.approx((3 + 2 + 1) / (5 + 4 + 3 + 2))
    assert sentence_bleu([], reference) == sentence_gleu([], reference) == 0
