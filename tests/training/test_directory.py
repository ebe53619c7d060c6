"""What a run does to the files round it, and what someone else's directory can do to ours."""

import json
import random
import signal
from pathlib import Path

import pytest

from monkeyrun.experiment import train as training
from monkeyrun.training.validation import Validation
from tests import toy

RESUME = ["--resume"]


def test_the_user_s_files_stay_where_they_are(train):
    names = ["assets/logo.png", "assets/letters.json", "state/texas", "checkpoint/model.pt"]
    names += ["experiment.ini.bak", "experiment.log.old", "inner/.weights.12.partial"]
    for path in map(Path, names):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    train("output=.", "epochs=1")
    train("output=.", "epochs=1", flags=["-f"])
    assert [Path(name).read_text() for name in names] == ["mine"] * len(names)
    assert "resuming after step 7" in train("output=previous-1", flags=RESUME).err


@pytest.mark.parametrize("name", ["experiment.ini", "metrics.jsonl"])
def test_a_file_that_no_run_made_is_not_written_over(train, name):
    Path(name).write_text("mine")
    assert name in train("output=.", flags=["-f"], status=2).err
    assert Path(name).read_text() == "mine"


@pytest.mark.parametrize("output", ["out", "runs[1]/{TIME}"])
def test_time_is_that_of_the_run_that_is_resumed(train, command, monkeypatch, output):
    settings = [f"output={output}", "letters.save_file=words-{TIME}"]
    for now, epochs in (("2020-01-01-00-00-00", 1), ("2021-01-01-00-00-00", 2)):
        monkeypatch.setattr(training, "timestamp", lambda now=now: now)
        err = train(*settings, f"epochs={epochs}", flags=RESUME).err
    assert "resuming after step 7" in err
    assert [path.name for path in Path().glob("words-*")] == ["words-2020-01-01-00-00-00"]
    command("eval", "toy.ini", *toy.sets(*settings))


def test_resuming_mends_a_directory_whose_best_checkpoint_is_damaged(train, command):
    train()
    best = Path("out/variables.data.safetensors")
    best.write_bytes(best.read_bytes()[:-9])
    assert str(best) in command("eval", "out", status=2).err
    assert f"warning: {best}" in train(flags=RESUME).err
    assert "variables.data.final" in command("eval", "out").err


def test_a_run_is_not_resumed_with_another_vocabulary(train):
    train("epochs=1")
    stored = Path("out/assets/letters.json")
    stored.write_text(stored.read_text().replace('"a"', '"z"'))
    assert "vocabulary <letters>" in train(flags=RESUME, status=2).err


def test_a_signal_in_the_last_validation_is_obeyed(train, monkeypatch):
    judge = Validation._judge
    with monkeypatch.context() as patch:
        patch.setattr(
            Validation, "_judge", lambda *a: (signal.raise_signal(signal.SIGTERM), judge(*a))
        )
        assert "--resume" in train("max_steps=2", "test_datasets=[<val>]", status=143).err
    assert not toy.reports(kind="test")
    train("max_steps=2", "test_datasets=[<val>]", flags=RESUME)
    assert len(toy.reports(kind="test")) == 1


def test_damage_to_the_manifest_or_the_state_is_survived_or_explained(train):
    from monkeyrun.cli import main

    train("max_steps=2", "checkpoint_period=1", "val_dataset=None")
    whole = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    expected, generator = toy.weights(), random.Random(0)
    for victim in [Path("out/run.json"), max(Path("out/state").iterdir())] * 10:
        for path in Path("out/state").iterdir():
            path.unlink()
        for path, content in whole.items():
            path.write_bytes(content)
        damaged = bytearray(whole[victim])
        damaged[generator.randrange(min(len(damaged), 20_000))] ^= 1 << generator.randrange(7)
        victim.write_bytes(damaged)
        settings = toy.sets("max_steps=2", "val_dataset=None")
        assert main(["train", "toy.ini", "--resume", *settings]) in (0, 2)
        assert not toy.differing(expected, toy.weights())


def add_to_the_last_section(text):
    resolved = Path("out/resolved.ini")
    resolved.write_text(resolved.read_text() + text)


def test_a_directory_replaces_no_file_outside_itself(train, command):
    paths = ["notes.txt", "out/link", "hook.py", "new.txt", "out/own.txt"]
    train("epochs=1")
    for name in ("notes.txt", "out/own.txt"):
        Path(name).write_text("old")
    Path("out/link").symlink_to("../notes.txt")
    for path in paths:
        command("eval", "out", "-s", f"val.outputs=[('target', '{path}')]")
    assert Path("notes.txt").read_text() == "old" and not Path("hook.py").exists()
    assert Path("new.txt").read_text() == Path("out/own.txt").read_text() != "old"
    command("eval", "out", "-s", "val.outputs=[('target', 'notes.txt')]", "--trust-code")
    assert Path("notes.txt").read_text() != "old"


def test_a_directory_s_sections_write_nothing_and_reach_no_methods(train, command):
    train("epochs=1", "letters.save_file=words")
    Path("words").unlink()
    manifest = Path("out/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"vocabularies": {}}))
    command("eval", "out")
    assert not Path("words").exists()
    method = ["-s", "runner.postprocess=<letters.decode>"]
    assert "--trust-code" in command("eval", "out", *method, status=2).err
    add_to_the_last_section(
        "postprocess=<evil>\n[evil]\nclass=writers.auto.AutoWriter\npath='made'\nitems=[['x']]\n"
    )
    assert "this would write made" in command("eval", "out", status=2).err
    assert not Path("made").exists()


def test_the_manifest_names_no_file_outside_the_assets(train, command):
    train("epochs=1")
    Path("out/assets/letters.json").rename("letters.json")
    manifest = Path("out/run.json")
    manifest.write_text(manifest.read_text().replace("assets/", "../"))
    assert "run.json: the file is damaged" in command("eval", "out", status=2).err
