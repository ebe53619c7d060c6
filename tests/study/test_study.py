import csv
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

import monkeyrun
from monkeyrun.experiment.configuration import Overrides
from monkeyrun.study.records import read_records
from monkeyrun.study.sweep import plan_trials
from tests import toy


def best(folder):
    return max(row["target/Accuracy"] for row in toy.reports(folder, "val"))


def test_compare_groups_seeds_and_keeps_text_as_text(train, command):
    for name, seed in (("a", 1), ("b", 2)):
        train(f"output=runs/{name}", f"random_seed={seed}", "attention.name='=1+$x$'")
    train("output=runs/c", "decoder.rnn_size=4")
    lines = command("compare", "runs", "--csv", "t.csv", "--plot", "p.svg").out.splitlines()
    scores = [best("runs/a"), best("runs/b")]
    assert lines[0].split() == [
        "attention.name",
        "decoder.rnn_size",
        "runs",
        "val",
        "target/Accuracy",
        "seconds",
    ]
    assert f"{statistics.mean(scores):.4g} ± {statistics.stdev(scores):.4g}" in lines[1]
    first, second = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert (first["attention.name"], first["runs"]) == ("'=1+$x$", "2")
    assert float(second["val target/Accuracy"]) == best("runs/c")
    assert "=1+$x$" in Path("p.svg").read_text()
    train(
        "output=runs/d",
        *(f"{key}_period=5" for key in ("logging", "validation")),
        "epochs=1",
        "batch_size=9",
        "max_steps=9",
    )
    lines = command("compare", "runs").out.splitlines()
    assert [line.split()[0] for line in lines] == ["run", "runs/a", "runs/c", "runs/d", "7"]
    assert "there is no run here" in command("compare", "nowhere", status=2).err


def test_compare_finds_a_sweep_inside_a_run(train, command):
    train()
    shutil.copytree("out", "copy")
    for name in ("previous-1", "random_seed=2"):
        shutil.copytree("copy", f"out/{name}")
    Path("out/random_seed=2/sweep.log").touch()
    assert [record.folder.name for record in read_records(["out"])] == ["out", "random_seed=2"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--grid main.random_seed=7,8 --seeds 2", "random_seed is swept twice"),
        ("--grid output=a,b", "-s output=DIR"),
        ("--grid decoder.rnn_sise=4,8", "did you mean rnn_size?"),
    ],
)
def test_a_faulty_grid_starts_no_run(command, flags, words):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI)
    assert words in command("sweep", "toy.ini", *flags.split(), status=2).err
    assert not Path("out").exists()


def test_a_grid_s_values_may_have_commas(command):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI)
    trials = plan_trials(
        "toy.ini", Overrides(), ["optimizer.betas=(0.9, 0.99),(0.8, 0.9)", "name='a,b',c/d"], 2
    )
    assert len({trial.folder for trial in trials}) == 8
    assert {trial.folder.parent for trial in trials} == {Path("out")}
    assert trials[0].settings[:3] == ["optimizer.betas=(0.9, 0.99)", "name='a,b'", "random_seed=1"]


@pytest.mark.slow
def test_a_sweep_outlives_a_failure_and_finishes_what_is_missing(command, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(monkeyrun.__file__).parents[1]))
    toy.write_data()
    Path("toy.ini").write_text(toy.INI)
    outcome = command("sweep", "toy.ini", "--grid", "optimizer.lr=1e30,0.01", "--jobs", 2, status=1)
    assert "diverged" in outcome.err and "1 of 2 runs failed" in outcome.err
    assert f"{best('out/optimizer.lr=0.01'):.4g}" in outcome.out
    outcome = command("sweep", "toy.ini", "--grid", "optimizer.lr=0.01,0.02")
    assert "2 runs, of which 1 are finished" in outcome.err
    assert [line.split()[0] for line in outcome.out.splitlines()] == [
        "optimizer.lr",
        "0.01",
        "0.02",
    ]
    Path("val.target").write_text(Path("val.source").read_text().upper())
    outcome = command("sweep", "toy.ini", "--grid", "optimizer.lr=0.01", status=1)
    assert "of which 0 are finished" in outcome.err and "changed" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_sweep_continues(train, command, monkeypatch, sign):
    monkeypatch.setenv("PYTHONPATH", str(Path(monkeyrun.__file__).parents[1]))
    settings = ["epochs=25", "checkpoint_period=5", "validation_period=50"]
    train(*settings, "output=whole")
    arguments = ["sweep", "toy.ini", *toy.sets(*settings), "--grid", "optimizer.lr=0.02"]
    with subprocess.Popen([sys.executable, "-m", "monkeyrun", *arguments]) as sweep:
        while not list(Path().glob("out/*/state/*.safetensors")):
            assert sweep.poll() is None
            time.sleep(0.01)
        sweep.send_signal(sign)
    (run,) = Path("out").iterdir()
    assert not (run / "variables.data.final.safetensors").exists()
    command(*arguments)
    assert "resuming after step" in (run / "sweep.log").read_text()
    assert not toy.differing(toy.weights("whole"), toy.weights(run))
