"""CTC against the sum over all paths."""

import itertools
from collections import Counter

import numpy as np
import pytest

from monkeyrun.decoders import CTCDecoder
from monkeyrun.graph import Context
from monkeyrun.vocabulary import Vocabulary
from tests.model.harness import frames, indices, run_of, shaken

LETTERS = Vocabulary("ab")
TARGETS = [list("ab"), list("aa"), [], list("b"), []]
FRAMES = [np.random.default_rng(n).normal(size=(n, 4)) for n in (4, 3, 2, 1, 0)]
both_modes = pytest.mark.parametrize("merge", [True, False])


def label_probabilities(log_probabilities, merge):
    totals, blank = Counter(), len(LETTERS)
    for path in itertools.product(range(blank + 1), repeat=len(log_probabilities)):
        merged = [symbol for symbol, _ in itertools.groupby(path)] if merge else path
        chance = np.exp(sum(frame[s] for frame, s in zip(log_probabilities, path, strict=True)))
        totals[tuple(symbol for symbol in merged if symbol != blank)] += chance
    return totals


def decoder_and_run(merge, width=1, targets=TARGETS, context=Context.EVAL):
    decoder = shaken(CTCDecoder(frames(), LETTERS, "target", None, False, merge, width), 0.5)
    return decoder, run_of(decoder, context, {"frames": FRAMES, "target": targets})


@both_modes
def test_loss(merge):
    decoder, run = decoder_and_run(merge)
    pairs = zip(decoder.frames(run), TARGETS, strict=True)
    chances = [label_probabilities(f, merge)[tuple(indices(LETTERS, t))] for f, t in pairs]
    assert tuple(decoder.loss(run)) == (pytest.approx(-np.log(chances).sum(), rel=1e-5), 5, 5)


@both_modes
def test_a_wide_prefix_search_finds_the_most_probable_labels(merge):
    for _ in range(3):
        decoder, run = decoder_and_run(merge, width=400)
        best = [label_probabilities(f, merge).most_common(1)[0][0] for f in decoder.frames(run)]
        assert decoder.decoded(run) == list(map(list, best))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(("merge", "expected"), [(True, [4, 4, 5]), (False, [4, 4, 4, 5])])
def test_a_blank_separates_repeats(merge, expected, width):
    decoder = CTCDecoder(frames(), LETTERS, "target", None, False, merge, width)
    decoder.output.weight.detach().zero_()[4:, :3].fill_diagonal_(20)
    run = run_of(decoder, Context.PREDICT, {"frames": [np.eye(4)[[0, 0, 2, 0, 1]]]})
    assert decoder.decoded(run) == [expected]


@both_modes
def test_too_few_frames_are_counted_and_cost_nothing(merge, caplog):
    targets = [list("aaa"), list("abab"), list("a"), list("b"), list("a")]
    decoder, run = decoder_and_run(merge, targets=targets, context=Context.TRAIN)
    total, size, _ = decoder.loss(run)
    total.backward()
    assert size == (2 if merge else 3)
    assert 0 < total < 50
    assert decoder.output.weight.grad.isfinite().all()
    assert f"{5 - size} of 5 examples have too few frames" in caplog.text
