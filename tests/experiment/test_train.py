import errno
import fcntl
import json
import os
import re
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from monkeyrun.training import machine
from tests import toy


def test_it_learns_and_leaves_a_whole_directory(train):
    toy.write_data(train=400)
    err = train("epochs=6", "batch_size=16", "logging_period=40", "validation_period=epoch").err
    assert re.search(r"encoder runs on the back end (native|torch)", err)
    assert "monkeyrun eval out" in err
    assert [row["step"] for row in toy.reports(kind="val")] == [25, 50, 75, 100, 125, 150]
    assert toy.reports(kind="val")[-1]["target/Accuracy"] > 0.9
    last = toy.reports(kind="train")[-1]
    tokens = sum(len(line.split()) + 1 for line in Path("train.target").read_text().splitlines())
    assert (last["step"], last["epoch"], last["tokens"]) == (150, 6, 6 * tokens)
    assert Path("out/original.ini").read_text() == toy.INI
    assert "epochs=6" in Path("out/experiment.ini").read_text()
    assert "is the best so far" in Path("out/experiment.log").read_text()
    assert Path("out/variables.data.best").read_text() == "variables.data"
    manifest = json.loads(Path("out/run.json").read_text())
    assert manifest["versions"]["torch"] == torch.__version__
    assert set(manifest["data"]) == {"train", "val"}
    with safe_open("out/variables.data.safetensors", "pt") as file:
        assert file.metadata()["format_version"] == "1"
        assert file.get_tensor("encoder.layers.0.rnn.l0.backward.recurrent_weight.z").shape == (
            8,
            8,
        )


def test_tensorboard_gets_scores_examples_pictures_and_settings(train):
    Path("val.source").write_text('<b> $x$ | "\n' * 11)
    more = '[saliency]\nclass=runners.SaliencyRunner\ndecoder=<decoder>\noutput_series="why"\n'
    settings = ["runners=[<runner>, <saliency>]", "visualize_embeddings=[<encoder.input_sequence>]"]
    train(*settings, "attention.export_metrics=True", more=more)
    values = {value.tag: (step, value) for step, value in toy.events()}
    step, accuracy = values["val/target/Accuracy"]
    assert (step, accuracy.simple_value) == (
        14,
        pytest.approx(toy.reports()[-1]["target/Accuracy"]),
    )
    assert values["val/attention.decoder/0"][1].image.width > values["val/why/0"][1].image.height
    assert values["attention/gradients/key.weight"][1].histo.num == 16 * 16
    assert {"train/loss", "train/lr", "_hparams_/session_start_info"} <= set(values)
    from tensorboard.plugin_util import markdown_to_safe_html

    page = markdown_to_safe_html(values["val/examples/text_summary"][1].tensor.string_val[0])
    assert "&lt;b&gt; $x$ |" in page
    words, vectors = (Path(f"out/seq.encoder_input-0{e}.tsv").read_text() for e in ("", ".vectors"))
    assert len(words.splitlines()) == len(vectors.splitlines()) == 11


def test_the_same_seed_gives_the_same_bits(train):
    train()
    train("output=again")
    train("output=other", "random_seed=1")
    assert not toy.differing(toy.weights(), toy.weights("again"))
    assert toy.differing(toy.weights(), toy.weights("other")) == set(toy.weights())


def test_a_short_run_with_a_zero_score_has_a_best_model(train):
    Path("val.target").write_text("never\n" * 11)
    train("max_steps=10", "validation_period=500")
    assert [(r["step"], r["target/Accuracy"]) for r in toy.reports(kind="val")] == [(10, 0)]
    assert not toy.differing(toy.weights(), toy.weights(prefix="variables.data"))


def test_patience_stops_training(train):
    Path("val.target").write_text("never\n" * 11)
    train("epochs=None", "patience=2")
    assert [row["step"] for row in toy.reports(kind="val")] == [6, 12, 18]


@pytest.mark.parametrize(
    ("settings", "key", "choose"),
    [
        (["evaluation=[('target', evaluators.WER)]"], "target/WER", min),
        (["evaluation=[('target', evaluators.WER)]", "minimize_metric=False"], "target/WER", max),
        (["evaluation=[]"], "target/train_xent", min),
    ],
)
def test_the_test_sets_get_the_best_model_in_the_metric_s_direction(train, settings, key, choose):
    train(
        *settings, "validation_period=2", "test_datasets=[<val>]", "val.outputs=[('target', 'a/b')]"
    )
    scores = [row[key] for row in toy.reports(kind="val")]
    assert len(set(scores)) > 1
    assert toy.reports(kind="test")[0][key] == choose(scores)
    assert len(Path("a/b").read_text().splitlines()) == 11


def test_accumulation_ends_with_the_epoch(train):
    more = "[cost]\nclass=trainers.CostObjective\ndecoder=<decoder>\n"
    more += (
        "[slow]\nclass=trainers.DelayedUpdateTrainer\nobjectives=[<cost>]\nbatches_per_update=3\n"
    )
    train("trainer=<slow>", "logging_period=1", more=more)  # 7 batches an epoch
    assert [(r["step"], r["epoch"]) for r in toy.reports(kind="train")] == [
        (step, 1 + (step > 3)) for step in range(1, 7)
    ]


def test_train_start_offset_skips_whole_batches(train):
    train("train.shuffled=False", "train_start_offset=20")
    assert toy.reports()[-1]["step"] == 2 * 7 - 3


def test_a_finished_run_is_never_overwritten(train):
    train()
    first = toy.weights()
    Path("out/notes.txt").write_text("mine")
    err = train(status=2).err
    assert "--resume" in err and "-f" in err
    train("initial_variables=out/variables.data.final", "epochs=0", flags=["-f"])
    assert not toy.differing(first, toy.weights("out/previous-1"))
    assert not toy.differing(first, toy.weights())
    assert [row["step"] for row in toy.reports()] == [0]
    train("overwrite_output_dir=True")
    train("overwrite_output_dir=True", flags=["--resume", "-f"])
    assert sorted(path.name for path in Path("out").glob("previous-*")) == [
        "previous-1",
        "previous-2",
    ]
    assert Path("out/notes.txt").read_text() == "mine"


def test_init_only_writes_the_configuration(train):
    train(flags=["-i"])
    names = {path.name for path in Path("out").iterdir()} - {".lock"}
    assert names == {"args", "experiment.ini", "original.ini", "resolved.ini"}
    train()


def test_a_second_run_into_one_directory_is_refused(train):
    Path("out").mkdir()
    with Path("out/.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process" in train(flags=["--resume"], status=2).err
    train()


def test_output_paths_may_be_missing_links_or_pipes(train, command):
    Path("real").mkdir()
    Path("link").symlink_to("real")
    train("output=link/a/b")
    Path("scores").symlink_to("real/scores")
    command("eval", "real/a/b", "--json", "scores")
    assert Path("scores").is_symlink()
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    command("eval", "real/a/b", "--json", "pipe")
    assert os.read(reader, 9999) == Path("real/scores").read_bytes()
    os.close(reader)
    assert "cannot be the output directory" in train("output=toy.ini", status=2).err


def test_no_more_threads_than_cores():
    try:
        machine.use_threads(1000)
        assert torch.get_num_threads() == len(os.sched_getaffinity(0))
    finally:
        torch.set_num_threads(1)


def test_divergence_names_the_step_and_the_part_and_saves_nothing_of_it(train):
    err = train("optimizer.lr=1e30", "checkpoint_period=1", "validation_period=1", status=1).err
    assert re.search(r"diverged at step 1: .* in the part encoder_input", err)
    assert not list(Path("out").rglob("*.safetensors"))
    assert "diverged" in Path("out/experiment.log").read_text()


def test_a_full_disk_is_an_error_that_leaves_the_checkpoints_whole(train, monkeypatch):
    train("output=unbroken")
    train("max_steps=6")
    saved = {path: path.read_bytes() for path in Path("out").rglob("*.safetensors")}

    def full(descriptor):
        if Path(f"/proc/self/fd/{descriptor}").resolve().match("*.safetensors.*"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "safetensors: No space left" in train(flags=["--resume"], status=1).err
    assert {path: path.read_bytes() for path in Path("out").rglob("*safetensors*")} == saved
    train(flags=["--resume"])
    assert not toy.differing(toy.weights("unbroken"), toy.weights())


@pytest.mark.parametrize("setting", ["initial_variables=gone", "encoder.load_checkpoint=gone"])
def test_a_missing_checkpoint_is_an_error_before_any_step(train, setting):
    assert "there is no checkpoint gone" in train(setting, status=2).err
    assert not Path("out").exists()


def test_a_warm_start_loads_weights_alone_and_says_which(train):
    train("output=first")
    settings = ["trainer.decoders=[<tagger>]", "optimizer.class=torch.optim.SGD", "optimizer.lr=0"]
    settings += [
        "runners=[<tags>]",
        "evaluation=[]",
        "initial_variables=first/variables.data.final",
    ]
    more = (
        toy.TAGGER + '[tags]\nclass=runners.LabelRunner\ndecoder=<tagger>\noutput_series="tags"\n'
    )
    err = train(*settings, more=more).err
    assert "encoder starts from first/variables.data.final" in err
    assert "tagger starts from its initial values" in err
    assert re.search("missing .*tagger.output.weight", err) and re.search(
        "unused .*decoder.cell", err
    )
    encoder = {key: tensor for key, tensor in toy.weights().items() if key.startswith("encoder")}
    assert not toy.differing(encoder, toy.weights("first"))
    assert toy.reports()[0]["step"] == 4


def test_a_part_is_saved_and_loaded_with_its_embeddings(train):
    train("output=first", "encoder.save_checkpoint=parts/encoder")
    saved = toy.weights("parts", "encoder")
    assert {key.split(".")[0] for key in saved} == {"encoder", "encoder_input"}
    train("encoder.load_checkpoint=parts/encoder", "epochs=0")
    assert not toy.differing(saved, toy.weights())
    err = train(
        "encoder.load_checkpoint=parts/encoder", "encoder.rnn_size=4", flags=["-f"], status=2
    ).err
    assert "does not fit" in err
    assert not Path("out/previous-1").exists()


def test_weights_of_another_vocabulary_are_refused(train):
    train("output=first")
    reordered = "letters.series_ids=['tags', 'source']"
    err = train(reordered, "initial_variables=first/variables.data", status=2).err
    assert "another vocabulary" in err and "vocabulary.from_json" in err


@pytest.mark.parametrize("streaming", ["None", "4"])
def test_faulty_validation_data_is_found_before_training(train, streaming):
    Path("val.tags").write_text("C\n" * 11)
    more = (
        toy.TAGGER + '[tags]\nclass=runners.LabelRunner\ndecoder=<tagger>\noutput_series="tags"\n'
    )
    err = train(
        "runners=[<tags>, <runner>]", f"val.buffer_size={streaming}", more=more, status=2
    ).err
    assert re.search(r"val.tags:\d+: tags has 1 tokens, but source has \d at val.source:\d+", err)
    assert not Path("out/metrics.jsonl").exists()


def test_bf16_trains_float32_weights_and_says_if_it_gains_nothing(train):
    err = train("precision=bf16").err
    assert ("gains nothing" in err) != machine.gains_from_bf16(torch.device("cpu"))
    losses = [row["loss"] for row in toy.reports(kind="train")]
    assert losses[-1] < losses[0]
    assert {tensor.dtype for tensor in toy.weights().values()} == {torch.float32}


def test_a_plateau_lowers_the_rate(train):
    Path("val.target").write_text("never\n" * 11)
    more = "[rate]\nclass=functions.Plateau\nlearning_rate=0.008\nmin_rate=0.0015\n"
    train(
        "optimizer.lr=<rate>", "validation_period=1", "logging_period=1", "max_steps=8", more=more
    )
    rates = [row["lr"] for row in toy.reports(kind="train")]
    assert rates == [0.008] * 3 + [0.004] * 2 + [0.002] * 2 + [0.0015]


def test_the_average_of_the_weights_is_what_is_scored_and_saved(train):
    for steps in range(4):
        train(f"max_steps={steps}", f"output=after{steps}")
    train("max_steps=3", "weight_average=0.2", "validation_period=1", "test_datasets=[<val>]")
    expected = toy.weights("after0")
    for step, decay in ((1, 1 / 10), (2, 2 / 11), (3, 0.2)):
        new = toy.weights(f"after{step}")
        expected = {key: decay * mean + (1 - decay) * new[key] for key, mean in expected.items()}
    torch.testing.assert_close(toy.weights(), expected)
    test, validations = toy.reports()[-1], toy.reports(kind="val")
    assert test["target/train_xent"] in [row["target/train_xent"] for row in validations]


def test_the_same_seed_gives_the_same_files(train):
    for output in range(6):
        train(f"output=run{output}", "max_steps=1")
    assert len({path.read_bytes() for path in Path().glob("*/variables.data.safetensors")}) == 1
