"""Against `transformers`, called directly on one example at a time."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

from monkeyrun.encoders.pretrained import ImageEncoder, TextEncoder
from monkeyrun.errors import UserError
from monkeyrun.model.layers import Layer
from monkeyrun.testing import check_part
from tests import toy
from tests.encoders.tiny_models import POSITIONS
from tests.model.harness import run_of
from tests.toy import TAGGING

SENTENCES = [["abc", "d"], [], ["e"], ["a", "ba", "cc"]]
IMAGES = list(np.random.default_rng(0).integers(0, 256, (3, 9, 9, 3)).astype("f"))

TAGGER = """
[bert]
class=encoders.pretrained.TextEncoder
model="model"
data_id="source"
""" + toy.tagger_behind_a_view("bert")


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@torch.no_grad()
def direct(folder, words):
    """Each layer's states (subwords, size), and the word that each subword belongs to."""
    tokenizer = hf.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    network = hf.AutoModel.from_pretrained(folder)
    network = network.encoder if network.config.is_encoder_decoder else network
    encoded = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    layers = network(input_ids=encoded.input_ids, output_hidden_states=True).hidden_states
    return [layer[0] for layer in layers], encoded.word_ids()


@pytest.mark.parametrize("pooling", ["first", "last", "mean"])
@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "llama", "t5"])
def test_each_layer_s_states_are_the_library_s(pretrained, family, pooling):
    encoder = TextEncoder(pretrained(family), "words", subword_pooling=pooling)
    run = run_of(encoder, examples={"words": SENTENCES})
    assert encoder.lengths(run).tolist() == [2, 0, 1, 3]
    assert encoder.output(run).isfinite().all()
    for row, words in enumerate(SENTENCES):
        if not words:
            continue
        layers, owners = direct(pretrained(family), words)
        is_causal = family in ("gpt2", "llama")
        close(encoder.output(run)[row], layers[-1].mean(0) if is_causal else layers[-1][0])
        for index, layer in enumerate(layers):
            for place in range(len(words)):
                own = layer[[position for position, word in enumerate(owners) if word == place]]
                expected = {"first": own[0], "last": own[-1], "mean": own.mean(0)}[pooling]
                close(encoder.layer_states(run, index)[row, place], expected)
    assert encoder.temporal_states(run) is encoder.layer_states(run, 2)


def test_a_word_that_the_tokenizer_drops_is_read_as_unknown(pretrained):
    encoder = TextEncoder(pretrained("bert"), "words")
    words = [["a", "\u200b", "b"], ["a", "[UNK]", "b"]]
    close(*encoder.temporal_states(run_of(encoder, examples={"words": words})))


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_long_input_goes_through_in_windows(pretrained, family):
    """With room for 10 words, the windows start at 0, 5, 10 and 13."""
    letters = "abcde" if family == "bert" else "a"
    words = np.random.default_rng(0).choice(list(letters), 23).tolist()
    encoder = TextEncoder(pretrained(family), "words")
    states = encoder.temporal_states(run_of(encoder, examples={"words": [["a"], words]}))[1]
    for start, own in ((0, range(8)), (5, range(8, 13)), (10, range(13, 17)), (13, range(17, 23))):
        layers, _ = direct(pretrained(family), words[start : start + POSITIONS - 2])
        close(states[own], layers[-1][[1 + place - start for place in own]])


def test_a_line_past_the_limit_is_refused(pretrained):
    encoder = TextEncoder(pretrained("bert"), "words")
    with pytest.raises(UserError, match="100,000 tokens"):
        encoder.output(run_of(encoder, examples={"words": [["a"] * 100_000]}))


@pytest.mark.parametrize("family", ["dinov2", "resnet"])
def test_images(pretrained, family):
    encoder = ImageEncoder(pretrained(family), "image")
    run = run_of(encoder, examples={"image": IMAGES})
    processor = hf.AutoImageProcessor.from_pretrained(pretrained(family), backend="pil")
    inputs = processor([image.astype(np.uint8) for image in IMAGES], return_tensors="pt")
    with torch.no_grad():
        result = hf.AutoModel.from_pretrained(pretrained(family))(
            **inputs, output_hidden_states=True
        )
    close(encoder.output(run), result.pooler_output.flatten(1))
    first = Layer(encoder, 1)
    for part, states in ((encoder, result.last_hidden_state), (first, result.hidden_states[1])):
        grid = states.movedim(1, 3) if family == "resnet" else states[:, 1:].reshape(3, 3, 3, 8)
        close(part.spatial_states(run), grid)
        assert part.spatial_mask(run).shape == grid.shape[:3]
    with pytest.raises(UserError, match="do not normalise"):
        encoder.output(run_of(encoder, examples={"image": [IMAGES[0] / 255]}))


def test_a_model_that_shuffles_its_patches_is_refused(pretrained):
    with pytest.raises(UserError, match="at random"):
        ImageEncoder(pretrained("mae"), "image")


def test_weights_do_not_load_under_another_tokenizer(train, command, pretrained):
    shutil.copytree(pretrained("bert"), "model")
    train(*TAGGING, "output=old", "max_steps=1", more=TAGGER)
    assert "no effect" in command("eval", "old", "-s", "bert.random_init=True").err
    warm = [*TAGGING, "max_steps=1", "initial_variables=old/variables.data"]
    train(*warm, more=TAGGER)
    words = hf.AutoTokenizer.from_pretrained("model").get_vocab()
    hf.BertTokenizer(vocab=words | {"a": words["b"], "b": words["a"]}).save_pretrained("model")
    assert "another vocabulary" in train(*warm, more=TAGGER, flags=["-f"], status=2).err


def test_rules(pretrained):
    check_part(TextEncoder(pretrained("bert"), "words", None, "mean"), {"words": SENTENCES})
    check_part(ImageEncoder(pretrained("dinov2"), "image"), {"image": IMAGES})


def test_frozen_tuned_and_untrained(train, pretrained):
    shutil.copytree(pretrained("bert"), "model")
    original = {f"bert.backbone.network.{k}": t for k, t in toy.weights("model", "model").items()}
    layer = "bert.backbone.network.encoder.layer.0.output.dense.weight"
    train(*TAGGING, "trainer.l2_weight=0.1", more=TAGGER)
    assert not toy.differing(original, toy.weights())
    for setting in ("view.unblock_at_step=3", "bert.random_init=True"):
        train(*TAGGING, setting, more=TAGGER, flags=["-f"])
        assert layer in toy.differing(original, toy.weights())


def test_the_directory_needs_the_model_no_more(train, command, pretrained, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shutil.copytree(pretrained("bert"), "model")
    settings = [*TAGGING, "view.unblock_at_step=0"]
    train(*settings, "output=whole", more=TAGGER)
    train(*settings, "max_steps=5", more=TAGGER)
    shutil.rmtree("model")
    train(*settings, more=TAGGER, flags=["--resume"])
    assert not toy.differing(toy.weights("whole"), toy.weights())
    shutil.move("out", "moved")
    scores = command("eval", "moved").out
    assert scores == command("eval", "whole").out and "tags/loss" in scores
    assert len(command("predict", "moved", "val.source").out) == len(Path("val.tags").read_text())
    assert "cannot load model" in train(*settings, more=TAGGER, status=2).err


@pytest.mark.parametrize(
    ("missing", "words"), [("tokenizer*", "tokenizer"), ("*.safetensors", "cannot load")]
)
def test_an_incomplete_folder(pretrained, tmp_path, missing, words):
    shutil.copytree(pretrained("bert"), tmp_path / "m", ignore=shutil.ignore_patterns(missing))
    with pytest.raises(UserError, match=words):
        TextEncoder(str(tmp_path / "m"), "words")


def test_the_revision_is_recorded(pretrained, tmp_path, monkeypatch):
    """The hub's own cache stands in for the hub."""
    commit, repository = "0123456789" * 4, tmp_path / "models--someone--tiny"
    shutil.copytree(pretrained("bert"), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/stable").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    kept = TextEncoder("someone/tiny", "words", "stable").files_to_keep()
    assert json.loads(kept["source.json"])["revision"] == commit
