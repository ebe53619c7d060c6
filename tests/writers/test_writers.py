import gzip
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from monkeyrun.errors import UserError
from monkeyrun.readers.plain_text_reader import T2TReader
from monkeyrun.writers.auto import AutoWriter
from monkeyrun.writers.plain_text_writer import T2TWriter, text_writer, tokenized_text_writer


@pytest.mark.parametrize(
    ("writer", "items", "expected"),
    [
        (AutoWriter, [["e\u0301", "b"], []], "é b\n\n"),
        (AutoWriter, ["a b\n", "c\nd"], "a b\nc d\n"),
        (AutoWriter, [[], [0.5, np.float32(2)]], "[]\n[0.5, 2.0]\n"),
        (AutoWriter, [1.5, np.int64(2)], "1.5\n2\n"),
        (AutoWriter, [], ""),
        (tokenized_text_writer(separator=""), [["\u1112", "\u1161", " ", "b"]], "하 b\n"),
        (text_writer(), [["a", "b"]], "['a', 'b']\n"),
        (text_writer(), [np.arange(2000)], f"{list(range(2000))}\n"),
        (text_writer(), [{"x": np.eye(1)}], '{"x": [[1.0]]}\n'),
        (T2TWriter, [T2TReader.parse("Hi there, (you) 2!")], "Hi there, (you) 2!\n"),
    ],
)
def test_text(tmp_path, writer, items, expected):
    path = tmp_path / "new" / "out"
    writer(str(path), items)
    assert path.read_text("utf-8") == expected


def test_encodings_and_gzip(tmp_path):
    path = tmp_path / "out.gz"
    tokenized_text_writer("utf-16")(str(path), [["é"], ["b"]])
    with pytest.raises(UserError, match=r"out.gz:2: 'ž' cannot be written in latin-1"):
        tokenized_text_writer("latin-1")(str(path), [["é"], ["ž"]])
    assert gzip.decompress(path.read_bytes()).decode("utf-16") == "é\nb\n"


def test_ragged_arrays_are_padded_and_have_lengths(tmp_path):
    AutoWriter(str(tmp_path / "out"), [np.ones((1, 2)), np.ones((2, 2))])
    assert np.load(tmp_path / "out.npy").tolist() == [[[1, 1], [0, 0]], [[1, 1], [1, 1]]]
    assert np.load(tmp_path / "out.lengths.npy").tolist() == [1, 2]
    AutoWriter(str(tmp_path / "out.npy"), [np.ones(2), np.ones(2)])
    assert [path.name for path in tmp_path.iterdir()] == ["out.npy"]


def test_dictionaries_of_arrays(tmp_path):
    items = [{"a": np.ones((1, 2)), "b": np.int64(1)}, {"a": np.ones((2, 1)), "b": np.int64(2)}]
    AutoWriter(str(tmp_path / "out"), items)
    assert {key: array.tolist() for key, array in np.load(tmp_path / "out.npz").items()} == {
        "a": [[[1, 1], [0, 0]], [[1, 0], [1, 0]]],
        "a_lengths": [[1, 2], [2, 1]],
        "b": [1, 2],
    }


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        AutoWriter(str(pipe), [np.ones(1), np.ones(2)])
    assert np.load(io.BytesIO(received.result())).tolist() == [[1, 0], [1, 1]]
