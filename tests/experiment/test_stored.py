"""What can be done with a trained model."""

import json
import os
import shutil
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import monkeyrun
from monkeyrun.errors import UserError
from monkeyrun.nn import FusedRNN
from tests import toy

DATASETS = """
[main]
test_datasets=[<with>, <without>]
variables={variables}
[with]
class=dataset.load
series=["source", "target"]
data=["val.source", "val.target"]
outputs=[("target", "with.txt"), ("nothing", "nothing.txt")]
batching=<batching>
[without]
class=dataset.load
series=["source"]
data=["val.source"]
outputs=[("target", "without.txt")]
shuffled=True
[batching]
class=dataset.BatchingScheme
batch_size={batch_size}
"""


def evaluate(command, model="out", variables=None, batch_size=3, **options):
    Path("data.ini").write_text(DATASETS.format(variables=variables, batch_size=batch_size))
    err = command("eval", model, "data.ini", "--json", "scores.json", **options).err
    return err if options else json.loads(Path("scores.json").read_text())


def predict(command, *arguments, text=None, model="out"):
    Path("input").write_bytes((text or Path("val.source").read_text()).encode())
    return command("predict", model, "input", *arguments).out


def test_eval_gives_the_best_validation_s_scores_at_any_batch_size(train, command):
    train()
    best = max(toy.reports(kind="val"), key=lambda row: row["target/Accuracy"])
    expected = {key: value for key, value in best.items() if "/" in key}
    for model, batch_size in (("out", 1), ("toy.ini", 3), ("out", 50)):
        assert evaluate(command, model, None, batch_size) == [pytest.approx(expected, 1e-5), {}]
        assert Path("with.txt").read_text() == Path("without.txt").read_text() == predict(command)
    assert f"target/Accuracy {best['target/Accuracy']:.4g}" in command("run", "out").out


def test_an_ensemble_of_one_model_twice_is_that_model(train, command):
    train()
    train("output=other", "random_seed=5")
    train("output=foreign", "letters.series_ids=['tags', 'source']")
    alone = evaluate(command)[0]
    assert evaluate(command, variables=["out/variables.data"] * 2)[0] == pytest.approx(alone, 1e-5)
    mixed = evaluate(command, variables=["out/variables.data", "other/variables.data"])[0]
    assert mixed["target/train_xent"] != pytest.approx(alone["target/train_xent"])
    assert predict(command, "--with", "other") == Path("with.txt").read_text()
    assert "another vocabulary" in evaluate(command, variables=["foreign/variables.data"], status=2)
    assert "vocabulary" in command("predict", "out", "input", "--with", "foreign", status=2).err


def test_a_moved_directory_needs_nothing_else(train, command, monkeypatch):
    Path("merges").write_text("a b\n")
    Path("words").write_text("\n".join(["a", "b", "c", "d", "e", "ab", "a@@", "b@@"]))
    monkeypatch.setenv("WIDTH", "8")
    more = "[bpe]\nclass=processors.bpe.BPEPreprocessor\nmerge_file='merges'\n"
    more += "[words]\nclass=vocabulary.from_wordlist\npath='words'\n"
    more += "contains_header=False\ncontains_frequencies=False\n"
    settings = ["encoder.rnn_size=$WIDTH", "encoder.data_id=pieces", "encoder.vocabulary=<words>"]
    settings += ["train.series=['source', 'target', 'pieces']", "val_dataset=None"]
    settings += ["train.data=['train.source', 'train.target', (<bpe>, 'source')]"]
    train(*settings, more=more)
    text = "ab c\nba\nd e ab\n"
    expected = predict(command, text=text)
    shutil.move("out", "elsewhere")
    for path in [path for path in Path().iterdir() if path.is_file()]:
        path.unlink()
    monkeypatch.delenv("WIDTH")
    assert predict(command, text=text, model="elsewhere") == expected


def test_stored_vocabularies_win_over_the_ini_s(train, command):
    train()
    expected = evaluate(command)
    Path("train.source").write_text("e d c b a\n" * 50)
    assert evaluate(command, "toy.ini") == expected


def test_predict_keeps_lines_in_order_and_blank_ones_blank(train, command):
    train()
    one_by_one = [predict(command, text=line) for line in ("a b c d e", "b", "c a")]
    expected = f"\n{one_by_one[0]}{one_by_one[1]}\n{one_by_one[2]}"
    assert predict(command, text="\ufeff\r\na  b c d e \r\nb\r\n \r\nc a") == expected
    model, lines = monkeyrun.load("out"), ["", "a b c d e", "b", " ", "c a"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, [lines] * 8)) == [expected.splitlines()] * 8
    Path("input").write_text("a\n\n" + "a " * 100_000)
    assert (
        "input:3: the line has 100,000 tokens" in command("predict", "out", "input", status=2).err
    )


def test_predict_reads_and_writes_characters_in_any_unicode_form(train, command):
    Path("pairs").write_text("é a\té a\nañ\tañ\n" * 40)
    reader = "[{}]\nclass=readers.plain_text_reader.tsv_reader\ncolumn={}\n"
    reader += "separator=''\nnormalization='NFD'\n"
    settings = [
        "train.series=['source', 'target']",
        "train.data=[('pairs', <one>), ('pairs', <two>)]",
    ]
    train(
        *settings,
        "val_dataset=None",
        "epochs=4",
        more=reader.format("one", 1) + reader.format("two", 2),
    )
    for form in ("NFC", "NFD"):
        assert predict(command, text=unicodedata.normalize(form, "añ\né a\n")) == "añ\né a\n"


def test_n_best_lists_have_falling_scores(train, command):
    train()
    rows = [line.split("\t") for line in predict(command, "--beam", 4, "--nbest", 3).splitlines()]
    assert [row[0] for row in rows] == predict(command, "--beam", 4).splitlines()
    for row in rows:
        assert len(set(row[::2])) == 3
        assert 0 >= float(row[1]) >= float(row[3]) >= float(row[5])
    assert predict(command, "--beam", 1) == predict(command)


def test_several_input_series_are_separated_by_tabs(train, command):
    more = "[second]\nclass=encoders.SentenceEncoder\nvocabulary=<letters>\ndata_id='tags'\n"
    train("decoder.encoders=[<second>, <encoder>]", more=more + "embedding_size=4\nrnn_size=4\n")
    assert len(predict(command, text="a b\tV C\nc\tC\n").splitlines()) == 2
    Path("input").write_text("a b\tV C\nc\n")
    assert "input:2: found 1 of 2 columns" in command("predict", "out", "input", status=2).err


@pytest.mark.slow
def test_predict_answers_each_line_at_once_and_leaves_quietly_when_the_pipe_closes(train, command):
    train()
    environment = os.environ | {"PYTHONPATH": str(Path(monkeyrun.__file__).parents[1])}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    arguments = [sys.executable, "-m", "monkeyrun", "predict", "out"]
    with subprocess.Popen(arguments, env=environment, text=True, bufsize=1, **pipes) as process:
        process.stdin.write("a b\n")
        assert process.stdout.readline() == predict(command, text="a b")
        process.stdout.close()
        process.stdin.write("c\n")
        assert process.wait(120) == 0
        assert "rror" not in process.stderr.read()


def test_a_directory_runs_no_code_of_its_own_unless_trusted(train, command):
    Path("my_hook.py").write_text("open('imported', 'w').close()\ndef keep(items): return items\n")
    train()
    resolved = Path("out/resolved.ini")
    resolved.write_text(resolved.read_text() + "postprocess=my_hook.keep\n")
    for name in ("eval", "predict", "inspect"):
        assert "--trust-code" in command(name, "out", status=2).err
    assert not Path("imported").exists()
    command("eval", "out", "--trust-code")
    assert Path("imported").exists()


def test_a_directory_of_a_newer_format_is_refused_by_name(train, command):
    train()
    manifest = Path("out/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 7}))
    assert "format version is 7" in command("eval", "out", status=2).err
    assert "format version is 7" in train(flags=["--resume"], status=2).err


def test_an_untrained_experiment_says_so(train, command):
    train(flags=["-i"])
    assert "train it first" in command("eval", "toy.ini", status=2).err


def test_average_is_the_mean_and_is_then_preferred(train, command):
    train("save_n_best=3", "validation_period=3")
    command("average", "out")
    members = [toy.weights(prefix=f"variables.data.{index}") for index in range(3)]
    expected = {key: torch.stack([own[key] for own in members]).mean(0) for key in members[0]}
    assert_close(toy.weights(prefix="variables.data.avg-0"), expected)
    assert "loaded out/variables.data.avg-0" in command("eval", "out").err


def test_exported_weights_fit_torch_nn_and_the_canonical_lists(train, command):
    train("encoder.rnn_cell=LSTM")
    command("export", "out", "encoder", "torch.safetensors", "--format", "torch")
    command("export", "out", "encoder", "lists.safetensors")
    module = torch.nn.LSTM(8, 8, bidirectional=True, batch_first=True)
    module.load_state_dict(load_file("torch.safetensors"))
    stored = toy.weights(prefix="variables.data")["encoder.layers.0.rnn.l0.backward.input_weight.f"]
    assert torch.equal(module.weight_ih_l0_reverse[8:16], stored)
    lists, rnn = load_file("lists.safetensors"), FusedRNN(8, 8, direction="bidirectional")
    rnn.load_canonical(
        *([lists[f"{kind}.{i}"] for i in range(16)] for kind in ("weights", "biases"))
    )
    inputs = torch.randn(2, 3, 8)
    assert_close(rnn(inputs)[0], module(inputs)[0])
    err = command("export", "out", "decoder", "x", "--format", "torch", status=2).err
    assert "gru_reset_before" in err


def test_load_passes_over_a_bom_and_refuses_an_empty_search(train):
    train()
    plain, marked = monkeyrun.load("out", nbest=1).predict(["a b", "\ufeffa b"])
    assert plain == marked
    with pytest.raises(UserError, match="at least 1"):
        monkeyrun.load("out", nbest=-1)
