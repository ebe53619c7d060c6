import math

import pytest
import torch

from monkeyrun.decoders import Decoder
from monkeyrun.decoders.sampled_softmax import SampledSoftmax
from monkeyrun.graph import Context
from monkeyrun.vocabulary import END, Vocabulary
from tests.model import harness
from tests.model.harness import run_of, vector

LARGE = Vocabulary([*"xyz", *map(str, range(93))])


def test_the_correction_and_accidental_hits_by_hand(monkeypatch):
    sampler = SampledSoftmax(Vocabulary("ab"), 2)
    chances = torch.tensor([1, 1, 0.5, 1, 0.25, 0.1])
    monkeypatch.setattr(sampler, "draw", lambda: (torch.tensor([2, 5]), chances.log()))
    weight, bias = torch.tensor([[1.0], [1], [2], [1], [3], [4]]).log(), torch.zeros(6)
    bias[4] = math.log(2)
    xents = sampler.xents(torch.ones(2, 1), weight, bias, torch.tensor([4, 5]))
    # The classes 2, 4 and 5 weigh 2 / 0.5, 6 / 0.25 and 4 / 0.1.
    assert (-xents).exp().tolist() == pytest.approx([24 / (24 + 4 + 40), 40 / (40 + 4)])


def test_classes_are_drawn_by_rank_and_as_often_as_the_correction_says():
    sampler = SampledSoftmax(Vocabulary(LARGE.words, {"50": 9, "z": 5}), 12)
    drawn, claimed = torch.zeros(100), torch.zeros(100)
    for _ in range(2000):
        classes, log_chances = sampler.draw()
        assert len(set(classes.tolist())) == 12
        drawn[classes] += 1 / 2000
        claimed += log_chances.exp() / 2000
    assert drawn.topk(3).indices.tolist() == [END, LARGE.index("50"), LARGE.index("z")]
    assert (drawn - claimed).abs().max() < 0.04
    assert sampler.probabilities[END] == pytest.approx(math.log(2) / math.log(101))


def test_only_training_samples():
    decoder = Decoder([vector()], LARGE, "target", 5, embedding_size=3, sampled_softmax=4)
    evaluation = run_of(decoder)
    logits, targets = decoder.train_logits(evaluation), decoder.targets(evaluation).indices
    full = torch.nn.functional.cross_entropy(
        logits.transpose(1, 2), torch.from_numpy(targets), ignore_index=0, reduction="sum"
    )
    torch.testing.assert_close(decoder.loss(evaluation).total, full)
    decoder.loss(run_of(decoder, Context.TRAIN)).total.backward()
    assert 4 <= decoder.output.weight.grad.any(1).sum() <= 8


def test_learns():
    decoder = Decoder([vector()], LARGE, "target", 5, embedding_size=8, sampled_softmax=30)
    harness.assert_learns(decoder, steps=400)
