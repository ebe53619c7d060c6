import json
import os
import subprocess
import sys

import pytest

from monkeyrun import dataset, vocabulary
from monkeyrun.errors import UserError
from monkeyrun.files import write_text
from monkeyrun.readers.plain_text_reader import tokenized_text_reader
from monkeyrun.vocabulary import END, PAD, START, UNK, Vocabulary, from_dataset, from_wordlist
from tests.readers.saved import WAYS, save

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]


def corpus(folder, text, separator=None, **options):
    entry = (save(folder, text, name="corpus"), tokenized_text_reader(separator=separator))
    return [dataset.load("data", ["text"], [entry], **options)]


def test_indices_and_decoding():
    words = Vocabulary(["b", "<unk>", "a", "b"])
    assert words.words == [*SPECIALS, "b", "a"]
    assert [words.index(word) for word in ["a", "z", "<pad>"]] == [5, UNK, PAD]
    assert ["a" in words, "z" in words, "<unk>" in words] == [True, False, True]
    assert words.decode([4, UNK, PAD, END, 5]) == ["b", "<unk>", "<pad>"]
    assert words.frequency_order().tolist() == [END, 4, 5, UNK, START, PAD]
    assert not words.singletons.any()


def test_two_forms_of_a_word_keep_their_indices():
    words = Vocabulary(["e\u0301", "é", "o\u0301"])
    assert [words.index(word) for word in ["e\u0301", "é", "ó"]] == [4, 5, 6]


@pytest.mark.parametrize("buffer_size", [None, 1])
def test_from_dataset_keeps_frequent_words_in_order_of_occurrence(tmp_path, buffer_size):
    data = corpus(tmp_path, "z c <unk> a\nb b c b\n", buffer_size=buffer_size)
    words = from_dataset(data, ["text"], 7)
    assert (words.words[4:], words.counts[4:]) == (["z", "c", "b"], [1, 2, 3])
    assert words.frequency_order().tolist() == [END, 6, 5, 4, UNK, START, PAD]
    assert words.singletons.nonzero()[0].tolist() == [4]
    assert from_dataset(data, ["text"], 99, min_freq=2).words[4:] == ["c", "b"]


def test_ties_do_not_depend_on_the_hash_seed(tmp_path):
    path = save(tmp_path, "j a i b h c g d f e\n")
    script = (
        "from monkeyrun import dataset, vocabulary\n"
        f"data = dataset.load('d', ['s'], [{path!r}])\n"
        "print(*vocabulary.from_dataset([data], ['s'], 8).words[4:])\n"
        "import sys; assert 'torch' not in sys.modules"
    )
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        assert output.split() == list("jihg")


def test_absent_series(tmp_path, caplog):
    data = corpus(tmp_path, "a\n")
    assert len(from_dataset(data, ["text", "other"], 9)) == 5
    assert "other" in caplog.text
    with pytest.raises(UserError, match="did you mean text"):
        from_dataset(data, ["txet"], 9)


def test_spaces_as_tokens_survive_saving(tmp_path):
    listed, stored = str(tmp_path / "list"), str(tmp_path / "stored.json")
    words = from_dataset(corpus(tmp_path, "a b\u00a0c\u2028a\n", ""), ["text"], 99, listed)
    assert words.words[4:] == list("a b\u00a0c\u2028")
    write_text(stored, words.to_json())
    for again in (from_wordlist(listed), vocabulary.from_json(stored)):
        assert (again.words, again.counts) == (words.words, words.counts)
        assert again.fingerprint == words.fingerprint != Vocabulary("a").fingerprint
    assert vocabulary.from_json(stored).unk_sample_prob == 0.5
    bare = save(tmp_path, "a\n \n\u00a0\n")
    assert from_wordlist(bare, "utf-8", False, False).words[4:] == ["a", " ", "\u00a0"]


def test_only_a_different_save_file_needs_overwrite(tmp_path):
    data, path = corpus(tmp_path, "a b b\n"), str(tmp_path / "list")
    for _ in range(2):
        from_dataset(data, ["text"], 9, path)
    with pytest.raises(UserError, match="overwrite=True"):
        from_dataset(data, ["text"], 5, path)
    from_dataset(data, ["text"], 5, path, overwrite=True)
    assert from_wordlist(path).words[4:] == ["b"]


@pytest.mark.parametrize("way", WAYS)
def test_word_lists_as_people_save_them(tmp_path, way):
    counted = from_wordlist(
        save(tmp_path, "word\tn\n<unk>\t0\né\t3\n\n<s>\t0\nb\t2.0\né\t1\n", way)
    )
    bare = from_wordlist(save(tmp_path, "<unk>\né\n\nb\n", way), "utf-8", False, False)
    for words in (counted, bare):
        assert (len(words), words.index("é"), words.index("b")) == (6, 4, 5)
    assert (counted.counts[4:], bare.counts) == ([3, 2], None)


def test_suspect_word_lists(tmp_path, caplog):
    assert from_wordlist(save(tmp_path, "<unk>\t0\n▁a\t-2.5\n")).counts is None
    assert not caplog.text
    from_wordlist(save(tmp_path, "the\t9\nword\tcount\n"))
    assert "skipped as a header" in caplog.text
    assert "no number" in caplog.text


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (from_wordlist, "h\na\t1\nb\n", "file:3: expected a word, a tab"),
        (from_wordlist, "h\na\t1\t2\n", "file:2: expected a word, a tab"),
        (lambda path: from_wordlist(path, contains_frequencies=False), "h\na\t1\n", "=True"),
        (from_wordlist, "", "file: the file holds no words"),
        (vocabulary.from_bpe, "a b\na b c\n", "file:2: expected two"),
        (vocabulary.from_nematus_json, '{\n"a": }', "file:2: this is not JSON"),
        (vocabulary.from_nematus_json, '["a"]', "words to integers"),
        (vocabulary.from_json, '{"words": ["a"], "counts": null, "unk_sample_prob": 0}', "saved"),
    ],
)
def test_bad_files(tmp_path, read, text, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path, text))


def test_other_toolkits_files(tmp_path):
    t2t = save(tmp_path, "'<pad>'\n'<EOS>'\n', _'\n\"'\"\nb\n")
    assert vocabulary.from_t2t_vocabulary(t2t).words[4:] == [", _", "'", "b"]
    nematus = save(tmp_path, json.dumps({"b": 3, "eos": 0, "UNK": 1, "a": 2}))
    assert vocabulary.from_nematus_json(nematus, 1).words[4:] == ["a"]
    padded = vocabulary.from_nematus_json(nematus, 2, True)
    assert padded.words[4:] == ["a", "b", "<pad_0>", "<pad_1>"]
    merges = save(tmp_path, "t h\nth e</w>\na </w>\n")
    expected = ["t@@", "h@@", "th@@", "e", "the", "a@@", "", "a"]
    assert vocabulary.from_bpe(merges).words[4:] == expected
