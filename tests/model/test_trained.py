import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from monkeyrun.errors import UserError
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.graph import Context
from monkeyrun.model.gradient_blocking import TemporalStatefulView
from monkeyrun.model.layers import Layer
from monkeyrun.model.trained import from_experiment
from monkeyrun.testing import check_part
from tests import toy
from tests.model.harness import run_of
from tests.toy import TAGGING

# The old run reads words, and its encoder their characters, with the spaces.
SPELLING = [
    "train.series=['text', 'target', 'tags', 'label', 'source']",
    "train.data=['train.source', 'train.target', 'train.tags', 'train.label', "
    "(processors.helpers.preprocess_char_based, 'text')]",
    "output=old",
]
NEW = """
[old]
class=model.trained.from_experiment
directory="old"
part="encoder"
data_id="source"
subword_pooling="first"
""" + toy.tagger_behind_a_view("old")
WORDS = {"words": [["ab", "c"], [], ["d", "e", "abc"]]}


def old_states(text):
    stored = StoredModel("old")
    encoder = stored.load(stored.build(torch.device("cpu"))).builder.built["encoder"]
    return encoder.temporal_states(run_of(encoder, examples={"source": [list(text)]}))[0]


def states(part, examples=WORDS):
    return part.temporal_states(run_of(part, examples=examples))


def test_it_preprocesses_as_its_run_did(train):
    train(*SPELLING)
    part = from_experiment("old", "encoder", "words")
    torch.testing.assert_close(states(part)[2], old_states("d e abc"))
    assert torch.equal(states(Layer(part, 1)), states(part))
    assert torch.equal(
        states(from_experiment("old", "encoder"), {"text": WORDS["words"]}), states(part)
    )
    assert not torch.allclose(
        states(from_experiment("old", "encoder", "words", True)), states(part)
    )
    check_part(part, WORDS)


def test_it_has_dropout_only_while_it_learns(train):
    train(*SPELLING)
    part = from_experiment("old", "encoder", "words")
    for root, is_frozen in ((TemporalStatefulView(part), True), (part, False)):
        seen = root.temporal_states(run_of(root, Context.TRAIN, WORDS))
        assert torch.equal(seen, states(part)) == is_frozen


def test_one_state_for_each_word(train):
    train(*SPELLING)
    expected = old_states("d e abc")
    for pooling, last in (("first", expected[4]), ("mean", expected[4:].mean(0))):
        part = from_experiment("old", "encoder", "words", subword_pooling=pooling)
        torch.testing.assert_close(states(part)[2], torch.stack([expected[0], expected[2], last]))
    check_part(part, WORDS)


def test_words_past_the_old_limit_have_states_too(train):
    train(*SPELLING, "encoder.max_input_len=4")
    part = from_experiment("old", "encoder", "words", subword_pooling="last")
    torch.testing.assert_close(states(part)[2, 2], old_states(" abc")[3])


def test_the_old_reader_splits_the_new_lines(train):
    Path("joined").write_text(Path("train.source").read_text().replace(" ", ""))
    reader = "[letter]\nclass=readers.plain_text_reader.tokenized_text_reader\nseparator=''\n"
    data = "train.data=[('joined', <letter>), 'train.target', 'train.tags', 'train.label']"
    train(data, "output=old", more=reader)
    part = from_experiment("old", "encoder", "words")
    torch.testing.assert_close(states(part, {"words": [["abc"]]})[0], old_states("abc"))


def test_frozen_or_tuned_and_complete_without_the_old_run(train, command):
    train(*SPELLING)
    best = toy.weights("old", "variables.data")
    old = {f"old.from_{key}": tensor for key, tensor in best.items() if key.startswith("encoder")}
    train(*TAGGING, "output=frozen", more=NEW)
    assert not toy.differing(old, toy.weights("frozen"))
    tuned = [*TAGGING, "view.unblock_at_step=4"]
    train(*tuned, "output=whole", more=NEW)
    assert toy.differing(old, toy.weights("whole")) == set(old)
    train(*tuned, "max_steps=6", more=NEW)
    shutil.rmtree("old")
    train(*tuned, more=NEW, flags=["--resume"])
    assert not toy.differing(toy.weights("whole"), toy.weights())
    shutil.move("out", "old")
    assert command("predict", "old", "val.source").out == Path("val.tags").read_text()
    train(*TAGGING, "old.part=old", "old.subword_pooling=None", "epochs=1", more=NEW)
    shutil.rmtree("old")
    assert command("predict", "out", "val.source").out


def test_a_word_with_a_space_inside_stays_one(train):
    train("output=old", "max_steps=1")
    part = from_experiment("old", "encoder", "words")
    assert states(part, {"words": [["a", "10 000"]]}).shape[1] == 2


def test_the_twin_of_a_part_that_is_itself_borrowed_follows_the_seed(train):
    train(*SPELLING, "max_steps=1")
    train(*TAGGING, "max_steps=1", more=NEW)
    twins = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        twins.append(states(from_experiment("out", "old", "words", random_init=True)))
    assert torch.equal(twins[0], twins[1]) and not torch.allclose(twins[0], twins[2])


def test_what_the_old_run_froze_for_good_stays_frozen_and_cached(train):
    stack = """
[cached]
class=model.cache.Cached
encoder=<encoder>
directory="cache"
[frozen]
class=model.gradient_blocking.TemporalStatefulView
blocked_object=<cached>
[top]
class=encoders.RecurrentEncoder
input_sequence=<frozen>
rnn_layers=[(4,)]
"""
    opened = [*TAGGING, "view.unblock_at_step=0", "max_steps=2"]
    train(*opened, "output=old", more=stack + toy.tagger_behind_a_view("top"))
    tuned = [*opened, "trainer.l2_weight=0.1", "old.subword_pooling=None"]
    train(*tuned, "old.part=top", more=NEW)
    old = {f"old.from_{key}": t for key, t in toy.weights("old", "variables.data").items()}
    old = {key: tensor for key, tensor in old.items() if key in toy.weights()}
    assert (
        toy.differing(old, toy.weights()) == {key for key in old if "from_top" in key} != set(old)
    )
    refusal = train(*tuned, "old.part=cached", more=NEW, flags=["-f"], status=2).err
    assert "[old] in the old run, gradients would reach" in refusal


def test_an_old_run_runs_no_code_unless_every_directory_is_trusted(train, command):
    Path("shouting.py").write_text("def same(tokens):\n    return tokens\n")
    train(
        SPELLING[0],
        SPELLING[1].replace("processors.helpers.preprocess_char_based", "shouting.same"),
        "output=old",
    )
    assert "shouting.same is not part of" in train(*TAGGING, more=NEW, status=2).err
    train(*TAGGING, "old.trust_code=True", more=NEW)
    assert "shouting.same is not part of" in command("eval", "out", status=2).err
    command("eval", "out", "--trust-code")


def test_a_run_of_neural_monkey(shared, monkeypatch):
    monkeypatch.chdir(shared / "neuralmonkey/golden/gru")
    lines = [line.split() for line in Path("eval.src").read_text().splitlines()[:8]]
    outputs = (part := from_experiment(".", "encoder", "x")).output(
        run_of(part, examples={"x": lines})
    )
    np.testing.assert_allclose(outputs, np.load("expected.encoder.npz")["output"], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("nowhere", "encoder"), "no directory nowhere"),
        (("old", "encodr"), "did you mean encoder"),
        (("old", "decoder"), "has no encoder decoder"),
        (("old", "encoder", ["a", "b"]), "reads the series"),
    ],
)
def test_errors(train, arguments, words):
    train("output=old", "max_steps=1")
    with pytest.raises(UserError, match=words):
        from_experiment(*arguments)
