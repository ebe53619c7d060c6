import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from monkeyrun.encoders import RecurrentEncoder, SentenceEncoder
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller, StatefulFiller
from monkeyrun.encoders.pretrained import TextEncoder
from monkeyrun.encoders.recurrent import RecurrentLayer
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Model
from monkeyrun.model.cache import Cached
from monkeyrun.model.layers import Layer
from monkeyrun.model.sequence_split import SequenceSplitter
from monkeyrun.testing.observation import observe
from monkeyrun.vocabulary import Vocabulary
from tests import toy
from tests.model.harness import EXAMPLES, WITH_AN_EMPTY_ONE, WORDS, frames, run_of, toy_data
from tests.processes import launch
from tests.toy import TAGGING

PROBE = """
[cached]
class=model.cache.Cached
encoder=<encoder>
directory="cache"
""" + toy.tagger_behind_a_view("cached")


@pytest.fixture
def computed(monkeypatch):
    """The number of examples that each call of a recurrent layer has had."""
    counts, forward = [], RecurrentLayer.forward

    def counting(self, rows, layout):
        counts.append(layout.packing.batch)
        return forward(self, rows, layout)

    monkeypatch.setattr(RecurrentLayer, "forward", counting)
    return counts


def sentence_encoder(vocabulary=WORDS, **settings):
    torch.manual_seed(0)
    return SentenceEncoder(vocabulary, "words", 6, 3, **settings)


def seen(part, examples=EXAMPLES, **options):
    return observe(part, run_of(part, examples=examples, **options)).flat()


@pytest.mark.parametrize(
    "make",
    [
        sentence_encoder,
        lambda: SequenceSplitter(frames(), 2, 6),
        lambda: SpatialFiller([2, 3, 4], "grid", 3),
        lambda: StatefulFiller(4, "vector", 3),
    ],
)
def test_it_gives_what_the_encoder_gives(make, tmp_path):
    encoder = make()
    cached = Cached(encoder, tmp_path)
    for examples in (toy_data([5, 3]), EXAMPLES, EXAMPLES, WITH_AN_EMPTY_ONE, toy_data([0, 0])):
        torch.testing.assert_close(seen(cached, examples), seen(encoder, examples))


def test_only_new_examples_are_computed(tmp_path, computed):
    for words in (["ab", "c"], ["c", "ab"], ["ba", "c", "a"]):
        seen(Cached(sentence_encoder(), tmp_path), {"words": list(map(list, words))})
    assert computed == [2, 2]


def nudged():
    encoder = sentence_encoder()
    encoder.input_sequence.tables[0].weight.data[4, 0] += 1e-3
    return encoder


@pytest.mark.parametrize(
    "changed",
    [
        nudged,
        lambda: sentence_encoder(max_input_len=2),
        lambda: sentence_encoder(add_residual=True),
        lambda: sentence_encoder(Vocabulary("edcba")),
    ],
)
def test_a_changed_weight_or_setting_misses(changed, tmp_path):
    before = seen(Cached(sentence_encoder(), tmp_path))
    after = seen(Cached(changed(), tmp_path))
    torch.testing.assert_close(after, seen(changed()), atol=1e-6, rtol=0)
    assert not torch.equal(before["output"], after["output"])


def test_so_do_another_function_other_numbers_and_another_precision(tmp_path):
    for activation in (torch.tanh, torch.relu, lambda x: 2 * x, lambda x: 3 * x):
        torch.manual_seed(0)
        encoder = SequenceSplitter(frames(), 2, 6, activation)
        for seed, precision in ((0, "float32"), (1, "float32"), (1, "bf16")):
            cached, examples = Cached(encoder, tmp_path), toy_data([3, 2], seed)
            model = Model([cached], precision=precision)
            expected = seen(encoder, examples, model=model)
            torch.testing.assert_close(seen(cached, examples, model=model), expected)


@pytest.mark.slow
def test_a_change_in_what_a_user_s_function_imports_changes_the_key(tmp_path):
    (tmp_path / "mine.py").write_text("from sizes import SCALE\ndef scaled(x): return SCALE * x")
    code = "import mine, monkeyrun.graph.fingerprint as f; print(f.fingerprint(mine.scaled))"
    keys = []
    for scale in (2, 3, 2):
        (tmp_path / "sizes.py").write_text(f"SCALE = {scale}")
        keys.append(subprocess.check_output([sys.executable, "-Bc", code], cwd=tmp_path))
    assert keys[0] == keys[2] != keys[1]


def test_weights_that_change_under_it_miss(tmp_path):
    cached = Cached(encoder := sentence_encoder(), tmp_path)
    seen(cached)
    for tensor in Model([encoder]).tensors().values():  # as loading a checkpoint does
        tensor.copy_(torch.randn_like(tensor))
    torch.testing.assert_close(seen(cached), seen(encoder))


def test_a_pretrained_encoder_s_files_and_pooling_count(pretrained, tmp_path):
    shutil.copytree(pretrained("bert"), model := tmp_path / "model")
    examples = {"words": [["ab", "C"], ["d"]]}

    def folders_after(pooling):
        encoder = TextEncoder(str(model), "words", subword_pooling=pooling)
        cached = Cached(encoder, tmp_path / "cache")
        torch.testing.assert_close(seen(cached, examples), seen(encoder, examples))
        return len(list(tmp_path.glob("cache/*")))

    assert [folders_after(pooling) for pooling in ("first", "first", "last")] == [1, 1, 2]
    settings = model / "tokenizer_config.json"
    settings.write_text(settings.read_text().replace('_lower_case": true', '_lower_case": false'))
    assert folders_after("first") == 3


@pytest.mark.parametrize("cache_first", [True, False])
def test_all_layers_cost_one_pass(cache_first, tmp_path, computed):
    encoder = RecurrentEncoder(frames(), [(2,), (3,)])
    expected = [seen(Layer(encoder, index)) for index in range(3)]
    computed.clear()
    for index in range(3):
        if cache_first:
            layer = Layer(Cached(encoder, tmp_path), index)
        else:
            layer = Cached(Layer(encoder, index), tmp_path)
        torch.testing.assert_close(seen(layer), expected[index])
    assert computed == [4, 4]


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"\1", lambda b: b""])
def test_a_damaged_file_is_computed_again(damage, tmp_path, caplog):
    expected = seen(Cached(sentence_encoder(), tmp_path))
    for path in tmp_path.glob("*/*"):
        path.write_bytes(damage(path.read_bytes()))
    torch.testing.assert_close(seen(Cached(sentence_encoder(), tmp_path)), expected)
    assert "computed again" in caplog.text


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path, caplog):
    (tmp_path / "file").touch()
    cached = Cached(sentence_encoder(), tmp_path / "file/cache")
    torch.testing.assert_close(seen(cached), seen(sentence_encoder()))
    assert caplog.text.count("nothing more is cached") == 1


def test_computing_entries_leaves_the_parts_in_the_modes_of_the_run(tmp_path):
    cached = Cached(inputs := frames(), tmp_path)
    run = run_of(cached, Context.TRAIN)
    cached.temporal_states(run)
    assert inputs.training


def test_no_gradient_is_silently_lost(tmp_path):
    with pytest.raises(UserError, match="no gradient can pass"):
        seen(Cached(sentence_encoder(), tmp_path), context=Context.TRAIN)


@pytest.mark.parametrize(
    "setting",
    [
        "tagger.encoders=[<cached>]",
        "view.unblock_at_step=900",
        "trainer.decoders=[<tagger>, <decoder>]",
    ],
)
def test_it_is_refused_where_gradients_would_reach_it(train, setting):
    error = train(*TAGGING, setting, more=PROBE, status=2).err
    assert "[cached] gradients would reach encoder" in error


def test_a_run_is_the_same_with_it_and_the_next_one_computes_nothing(train, command, computed):
    train(*TAGGING, "view.blocked_object=<encoder>", "output=plain", more=PROBE)
    computed.clear()
    train(*TAGGING, more=PROBE)
    torch.testing.assert_close(toy.weights(), toy.weights("plain"))
    assert sum(computed) <= 50 + 11
    computed.clear()
    train(*TAGGING, "output=next", "batch_size=5", more=PROBE)
    assert not computed
    files = set(Path("cache").rglob("*"))
    Path("new").write_text("a a a a a a a\n")
    assert len(command("predict", "toy.ini", "new", *toy.sets(*TAGGING)).out.split()) == 7
    assert set(Path("cache").rglob("*")) == files


def test_it_may_move_when_a_run_resumes(train):
    train(*TAGGING, "max_steps=2", more=PROBE)
    train(*TAGGING, "max_steps=4", "cached.directory=scratch", more=PROBE, flags=["--resume"])
    assert any(Path("scratch").iterdir())


@pytest.mark.slow
def test_it_outlives_kills_and_serves_several_processes(train):
    train(*TAGGING, "view.blocked_object=<encoder>", "output=plain", more=PROBE)
    arguments = ["train", "toy.ini", *toy.sets(*TAGGING), "--resume"]
    for count in (1, 4):  # in the middle of writing an entry
        assert launch(arguments, sabotage=("saving", count, None)) == [-9]
    assert list(Path("cache").glob("*/.*.partial"))
    assert launch(arguments, processes=3) == [0, 0, 0]
    torch.testing.assert_close(toy.weights(), toy.weights("plain"))
