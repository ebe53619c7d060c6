import logging

import pytest
import torch

from monkeyrun.errors import UserError
from monkeyrun.util.word2vec import Word2Vec, get_word2vec_initializer, word2vec_vocabulary
from monkeyrun.vocabulary import Vocabulary
from tests.readers.saved import WAYS, save


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("header", ["", "9 2\n"])
def test_vectors_with_and_without_a_header(tmp_path, way, header):
    vectors = Word2Vec(save(tmp_path, f"{header}é 1 2\n</s> 3 4\n\n. . . 5 6\né 7 8\n", way))
    assert word2vec_vocabulary(vectors).index("é") == 4
    table = torch.nn.Parameter(torch.ones(6, 2))
    get_word2vec_initializer(vectors)(table)
    assert table.tolist() == [[0, 0], [0, 0], [3, 4], [0, 0], [1, 2], [5, 6]]


def test_another_vocabulary_gets_the_rows_that_there_are(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    vectors, table = Word2Vec(save(tmp_path, "7 3\nb 2\n")), torch.ones(7, 1)
    get_word2vec_initializer(vectors, Vocabulary(["b", "c", "7"]))(table)
    assert table.flatten().tolist() == [1, 1, 1, 1, 2, 1, 3]
    assert "covers 2 of 7 words" in caplog.text
    with pytest.raises(UserError, match=r"shape \(6, 1\), but the parameter has \(7, 1\)"):
        get_word2vec_initializer(vectors)(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1\n", "file:2: expected a word and 2"),
        ("a 1 2\nb 1 2 3\n", "file:2: expected a word and 2"),
        ("1 2\na 1 x\n", "file:2: expected numbers"),
        ("a\nb\n", "file:1: expected a word"),
        ("", "no vectors"),
    ],
)
def test_bad_files(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        word2vec_vocabulary(Word2Vec(save(tmp_path, text)))
