import random
from collections import Counter

import numpy as np
import pytest
import python_speech_features
import sentencepiece
from rapidfuzz.distance import Indel

from monkeyrun.errors import UserError
from monkeyrun.processors import editops, helpers
from monkeyrun.processors.alignment import WordAlignmentPreprocessor
from monkeyrun.processors.bpe import BPEPostprocessor, BPEPreprocessor
from monkeyrun.processors.control import ControlTask
from monkeyrun.processors.german import GermanPostprocessor, GermanPreprocessor
from monkeyrun.processors.sentencepiece import SentencePiecePostprocessor, SentencePiecePreprocessor
from monkeyrun.processors.speech import SpeechFeaturesPreprocessor
from monkeyrun.processors.wordpiece import WordpiecePostprocessor, WordpiecePreprocessor
from monkeyrun.vocabulary import Vocabulary
from tests.readers.saved import save


def test_bpe_merges_by_rank_and_each_file_by_itself(tmp_path):
    first = BPEPreprocessor(save(tmp_path, "b c\na b\na a\nc </w>\nb c\n", "crlf"))
    second = BPEPreprocessor(save(tmp_path, "a b\nc </w>\n"), "+")
    assert first(["abc", "aaa", "x"]) == ["a@@", "bc", "aa@@", "a", "x"]
    assert second(["abc"]) == ["ab+", "c"]
    assert BPEPostprocessor()([first(["abc", "aaa"]), [], ["a@@"]]) == [["abc", "aaa"], [], ["a@@"]]


def test_wordpieces_are_greedy_and_reversible():
    split = WordpiecePreprocessor(Vocabulary(["ab", "abc_", *"abc_\\u;0123456789"]))
    assert split(["abc", "aba"]) == ["abc_", "ab", "a", "_"]
    assert split(["é"]) == list("\\233;_")
    tokens = ["a_b", "\\u", "\\97;", "🙂\n"]
    assert WordpiecePostprocessor([split(tokens), ["\\55296;_\\99999999999;"]]) == [
        tokens,
        ["〓"] * 2,
    ]
    with pytest.raises(UserError, match="cannot be split"):
        WordpiecePreprocessor(Vocabulary("a_"))(["b"])


def test_sentencepiece_is_undone_as_the_library_does(tmp_path):
    path = tmp_path / "model"
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["the cat sat on the mat", "a dog ate the hat"] * 5),
            model_writer=file,
            vocab_size=274,
            byte_fallback=True,
            minloglevel=2,
            num_threads=1,
        )
    words = ["the", "žluťoučký", "cat"]
    pieces = SentencePiecePreprocessor(str(path))(words)
    assert "<0xC5>" in pieces
    assert sentencepiece.SentencePieceProcessor(str(path)).decode(pieces) == " ".join(words)
    assert SentencePiecePostprocessor()([pieces, []]) == [words, []]
    with pytest.raises(UserError, match="SentencePiece model"):
        SentencePiecePreprocessor(save(tmp_path, "a\t0\n"))


def test_edit_scripts_are_shortest_and_reproduce_the_target():
    generator = random.Random(0)
    sources, targets = (
        [[first], *(generator.choices("abc", k=generator.randrange(8)) for _ in range(200))]
        for first in ("old", "new")
    )
    scripts = list(editops.Preprocess("s", "t")({"s": sources.__iter__, "t": targets.__iter__}))
    assert scripts[0] == ["new", "<delete>"]
    costs = [len(script) - script.count("<keep>") for script in scripts]
    assert costs == list(map(Indel.distance, sources, targets))
    apply = editops.Postprocess("s", "e")
    assert apply({"s": sources}, {"e": scripts}) == targets
    assert apply({"s": ["ab", "a"]}, {"e": [["x"], ["<keep>"] * 3]}) == [["x", "a", "b"], ["a"]]


def test_helpers():
    characters = helpers.preprocess_char_based(["ab", "c"])
    assert characters == ["a", "b", " ", "c"]
    finish = helpers.pipeline([helpers.postprocess_char_based, helpers.untruecase])
    assert finish([characters, list("nASA X"), []]) == [["Ab", "c"], ["Nasa", "X"], []]


def test_noise_swaps_and_depends_only_on_sentence_and_seed():
    tokens = list("abcdefghijklmnop")
    noisy = helpers.preprocess_add_noise(tokens)
    assert sorted(noisy) == tokens != noisy
    assert noisy == helpers.preprocess_add_noise(tokens) != helpers.preprocess_add_noise(tokens, 1)
    assert helpers.preprocess_add_noise(["a"]) == ["a"]


def test_german():
    words = ["im", "keinem", "Haus>><<tür", "ein", "alles"]
    split = GermanPreprocessor()(words)
    assert " ".join(split) == "in dem kein <<em Haus >><< Tür ein all <<es"
    assert GermanPostprocessor()([split, []]) == [["im", "keinem", "Haustür", "ein", "alles"], []]
    assert GermanPreprocessor(False, False, False)(words) == words
    assert GermanPostprocessor(False, False, False)([split]) == [split]


def test_alignments():
    matrix = WordAlignmentPreprocessor(2, 3)(["0-0", "1:0/3", "1-2", "2-0"])
    assert (matrix.tolist(), matrix.dtype) == ([[0.25, 0.75], [0, 0], [0, 1]], np.float32)
    from_one = WordAlignmentPreprocessor(2, 1, normalize=False, zero_based=False)
    assert from_one(["1-1/0.5", "0-1"]).tolist() == [[0.5, 0]]


def test_control_labels_belong_to_word_types():
    words = [f"w{n}" for n in range(600)]
    labels = ControlTask(3)(words)
    assert ControlTask(3)(words[::-1]) == labels[::-1] != ControlTask(3, seed=1)(words[::-1])
    assert set(labels) == set("012")
    assert min(Counter(labels).values()) > 160


@pytest.mark.parametrize(
    ("kind", "size"), [("mfcc", 13), ("fbank", 20), ("logfbank", 20), ("ssc", 20)]
)
def test_speech_features(kind, size):
    samples = np.random.default_rng(0).integers(-999, 999, 1600).astype(np.int16)
    extract = SpeechFeaturesPreprocessor(kind, delta_order=2, nfilt=20)
    blocks = np.split(extract((8000, samples)), 3, axis=1)
    expected = getattr(python_speech_features, kind)(samples, 8000, nfilt=20)
    assert blocks[0].shape == (19, size)
    np.testing.assert_allclose(blocks[0], expected[0] if kind == "fbank" else expected, rtol=1e-5)
    delta = python_speech_features.delta(blocks[1], 2)
    np.testing.assert_allclose(blocks[2], delta, atol=1e-5 * abs(delta).max())
    np.testing.assert_array_equal(extract((8000, np.stack([samples] * 2, 1))), np.hstack(blocks))


def test_a_speech_option_that_would_do_nothing_is_refused():
    with pytest.raises(UserError, match="fbank has no numcep"):
        SpeechFeaturesPreprocessor("fbank", numcep=5)


@pytest.mark.filterwarnings("ignore:The 'warn' function")
def test_truncated_frames_are_reported_once(caplog):
    extract = SpeechFeaturesPreprocessor(nfft=128)
    for _ in range(3):
        extract((8000, np.ones(800)))
    assert caplog.text.count("greater than FFT size") == 1
