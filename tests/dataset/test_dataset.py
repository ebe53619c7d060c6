import logging
import random
import tracemalloc

import numpy as np
import pytest

from monkeyrun.dataset import Batch, BatchingScheme, load
from monkeyrun.errors import Location, UserError
from monkeyrun.processors import editops
from monkeyrun.processors.alignment import WordAlignmentPreprocessor
from monkeyrun.processors.helpers import preprocess_char_based
from monkeyrun.readers.numpy_reader import single_tensor
from monkeyrun.readers.plain_text_reader import tsv_reader
from monkeyrun.vocabulary import Vocabulary
from monkeyrun.writers.auto import AutoWriter
from tests.readers.saved import save

TEN = BatchingScheme(10)
either_way = pytest.mark.parametrize("buffer_size", [None, 2])


def of_texts(folder, buffer_size=None, **texts):
    paths = [save(folder, text, name=name) for name, text in texts.items()]
    return load("data", list(texts), paths, buffer_size=buffer_size)


def first_batch(data):
    return next(data.training_batches(TEN, 0, 0))


def test_files_are_read_on_first_use_and_once(tmp_path):
    data = load("data", ["s"], [[f"{tmp_path}/p?", f"{tmp_path}/a[1]"]], outputs=[("t", "out")])
    for name in ("p2", "p1", "a[1]"):
        save(tmp_path, f"{name}\n", name=name)
    assert list(data.items("s")) == [["p1"], ["p2"], ["a[1]"]]
    (tmp_path / "a[1]").unlink()
    assert first_batch(data)["s"] == [["p1"], ["p2"], ["a[1]"]]
    assert data.outputs == {"t": ("out", AutoWriter)}


def test_problems_lists_every_bad_file(tmp_path):
    paths = [
        save(tmp_path, "a\n", name="train"),
        f"{tmp_path}/trian",
        save(tmp_path, ""),
        str(tmp_path),
    ]
    problems = [str(error) for error in load("data", list("abcd"), paths).problems()]
    for problem, text in zip(problems, ["did you mean train", "is empty", "a folder"], strict=True):
        assert text in problem


def test_the_fingerprint_follows_bytes_and_not_paths(tmp_path):
    hashes = of_texts(tmp_path, a="x\n", b="x\n", c="y\n").fingerprint()
    assert hashes["a"] == hashes["b"] != hashes["c"]


@pytest.mark.parametrize(
    ("series", "data", "message"),
    [
        (["a", "b"], ["x"], "2 series, but 1"),
        (["a", "a"], ["x", "y"], "a twice"),
        (["a"], [3], "does not describe"),
        (["a"], [(len, "a")], "no series is read from files"),
        (["source", "b"], ["x", (len, "sourec")], "did you mean source"),
        (["a", "b"], ["x", editops.Preprocess("a", "c")], "made from c"),
    ],
)
def test_bad_sections(series, data, message):
    with pytest.raises(UserError, match=message):
        load("data", series, data)


@either_way
@pytest.mark.parametrize(("a", "b"), [(3, 5), (5, 4)])
def test_unequal_series_name_both_files_and_counts(tmp_path, buffer_size, a, b):
    data = of_texts(tmp_path, buffer_size, a="x\n" * a, b="y\n" * b)
    message = rf"a has {a} \(.*a\), b has {b} \(.*b\)"
    with pytest.raises(UserError, match=message):
        list(data.training_batches(TEN, 0, 0))
    with pytest.raises(UserError, match=message):
        list(data.inference_batches(TEN, ["a"]))


@pytest.fixture
def derived(tmp_path, buffer_size):
    table = save(tmp_path, "mt\tpe\nab c\tab\n\nd\td é\n")
    entries = {
        "edits": editops.Preprocess("mt", "pe"),
        "chars": (preprocess_char_based, "mt"),
        "count": (len, "chars"),
        "mt": (table, tsv_reader("mt")),
        "pe": (table, tsv_reader("pe")),
        "own": lambda series: (count * 2 for count in series["count"]()),
    }
    return load("data", list(entries), list(entries.values()), buffer_size=buffer_size)


@either_way
def test_derived_series(derived):
    batch = first_batch(derived)
    assert (
        batch["edits"] == list(derived.items("edits")) == [["<keep>", "<delete>"], ["<keep>", "é"]]
    )
    assert (batch["count"], batch["own"]) == ([4, 1], [8, 2])
    assert batch.select([1]).where("count", 0).line == 4
    assert (derived.sources(["count"]), derived.sources(["edits"])) == (["mt"], ["mt", "pe"])


@either_way
def test_typed_lines_go_through_the_same_preprocessing(derived):
    typed = derived.with_items({"mt": [derived.parse("mt", " e\u0301  b")]}, [Location("stdin", 7)])
    (batch,) = typed.inference_batches(TEN, ["chars"])
    assert batch.series == ["mt", "chars", "count"]
    assert (batch["chars"], batch.where("chars", 0)) == ([["é", " ", "b"]], Location("stdin", 7))
    assert not list(derived.with_items({"mt": []}).inference_batches(TEN, ["mt"]))
    with pytest.raises(UserError, match="cannot make an example"):
        load("data", ["x"], [("x.npy", single_tensor)]).parse("x", "1 2")


@either_way
def test_a_preprocessors_error_gets_the_line(tmp_path, buffer_size):
    entries = [save(tmp_path, "0-0\nbad\n"), (WordAlignmentPreprocessor(1, 1), "links")]
    with pytest.raises(UserError, match="file:2: 'bad'"):
        first_batch(load("data", ["links", "matrix"], entries, buffer_size=buffer_size))


def test_indices_equal_a_lookup_of_each_token():
    generator, words = random.Random(0), Vocabulary("abc")
    lines = [generator.choices(["a", "b", "c", "z", "<pad>"], k=n % 7) for n in range(40)]
    batch = Batch.of({"s": lines})
    for limit in (None, 1, 3, 99):
        rows = np.array(generator.sample(range(40), 9))
        indices, lengths = batch.select(rows).indices("s", words, limit)
        cut = [[words.index(token) for token in lines[row][:limit]] for row in rows]
        assert indices.tolist() == [row + [0] * (max(map(len, cut)) - len(row)) for row in cut]
        assert (lengths.tolist(), indices.dtype) == ([len(lines[row]) for row in rows], np.int64)
    assert batch.select(slice(0)).indices("s", words, None)[0].shape == (0, 0)
    assert Batch.of({"s": [[], []]}).indices("s", words, None)[0].shape == (2, 0)


def test_items_that_are_not_text_are_kept_as_they_are():
    batch = Batch.of({"s": [[], ["a"], [1.5]]})
    assert batch["s"] == [[], ["a"], [1.5]]
    with pytest.raises(UserError, match=r"s:3: .*lists of tokens"):
        batch.indices("s", Vocabulary("a"), None)
    with pytest.raises(UserError, match="unequal"):
        Batch.of({"a": [1], "b": []})


@either_way
def test_a_huge_line_is_cut_or_refused(tmp_path, buffer_size, caplog):
    caplog.set_level(logging.INFO)
    data = of_texts(tmp_path, buffer_size, s="a\n" + "a " * 100_000)
    for _ in range(2):
        indices, lengths = first_batch(data).indices("s", Vocabulary("a"), 50)
    assert (indices.shape, lengths.tolist()) == ((2, 50), [1, 100_000])
    assert caplog.text.count("1 of 2 lines of s are cut to 50") == 1
    with pytest.raises(UserError, match=r"s:2: .*100,000 tokens, over the limit of 16,384"):
        first_batch(data).indices("s", Vocabulary("a"), None)


@either_way
def test_mostly_unknown_tokens_warn_once(tmp_path, buffer_size, caplog):
    data, small = of_texts(tmp_path, buffer_size, s="a x y z\n" * 30), Vocabulary("a")
    for batch in data.training_batches(TEN, 0, 0):
        batch.indices("s", small, None)
        batch.indices("s", Vocabulary("axy"), None)
    assert ["75%" in message for message in caplog.messages] == [True]


def test_words_and_tags_that_do_not_pair_up(tmp_path):
    batch = first_batch(of_texts(tmp_path, words="a\na b c\n", tags="X\nX Y\n"))
    batch.select([0]).check_aligned("words", "tags")
    with pytest.raises(UserError, match=r"tags:2: tags has 2 tokens, but words has 3 at .*words:2"):
        batch.check_aligned("words", "tags")


def test_streaming_keeps_memory_flat(tmp_path):
    def peak(lines):
        path = save(tmp_path, "".join(f"word{n} and more\n" for n in range(lines)))
        data = load("data", ["s"], [path], buffer_size=200, shuffled=True)
        words = Vocabulary(["and", "more"])
        tracemalloc.start()
        try:
            for batch in data.training_batches(BatchingScheme(50), 0, 0):
                batch.indices("s", words, None)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1000)  # for the imports
    assert peak(10_000) < 1.3 * peak(1000)
