"""Arguments, the environment and the standard streams."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import monkeyrun
from monkeyrun.cli import build_parser
from tests import toy


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("predict model --beam 3 lines", "file", "lines"),
        ("predict model --beam 3 - --nbest 2", "file", "-"),
        ("run model -s a=b data.ini --json scores", "datasets", "data.ini"),
        ("average model a -o mean b c", "prefixes", ["a", "b", "c"]),
    ],
)
def test_flags_may_stand_between_arguments(line, key, value):
    assert getattr(build_parser().parse_args(line.split()), key) == value


@pytest.mark.parametrize("line", ["predict model a --beam 3 b", "predict model --baem 3"])
def test_what_is_left_over_is_refused(line):
    with pytest.raises(SystemExit):
        build_parser().parse_args(line.split())


def test_flags_win_over_the_environment_where_empty_means_unset(monkeypatch):
    monkeypatch.setenv("MONKEYRUN_THREADS", "3")
    monkeypatch.setenv("MONKEYRUN_DEVICE", "")
    arguments = build_parser().parse_args(["eval", "model", "--json", "scores", "data.ini"])
    assert (arguments.threads, arguments.device, arguments.datasets) == (3, "cpu", "data.ini")
    for flag in (["--threads=1"], ["--threads", "1"]):
        assert build_parser().parse_args(["eval", "model", *flag]).threads == 1


def test_help_needs_no_torch():
    code = "import sys, monkeyrun.cli as c; c.build_parser(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dotted_words_from_the_shell_are_stored_as_text(train, command, monkeypatch):
    Path("train.py").write_text("raise SystemExit('a file name ran this script')\n")
    monkeypatch.setenv("SOURCE", "train.source")
    data = "train.data=[$SOURCE, 'train.target', 'train.tags', 'train.label']"
    settings = ["output=model.v2", "name=first.try", data, "epochs=1"]
    train(*settings)
    assert 'output="model.v2"' in Path("model.v2/experiment.ini").read_text()
    assert len(monkeyrun.load("model.v2").predict(["a b"])) == 1
    command("eval", "model.v2")
    assert "resuming" in train(*settings, flags=["--resume"]).err


@pytest.mark.slow
def test_training_outlives_the_reader_of_its_log(train):
    Path("toy.ini").write_text(toy.INI)
    environment = os.environ | {"PYTHONPATH": str(Path(monkeyrun.__file__).parents[1])}
    arguments = [sys.executable, "-m", "monkeyrun", "train", "toy.ini"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, env=environment) as process:
        process.stderr.close()
    assert process.returncode == 0
    assert toy.reports()[-1]["step"] == 14


def test_a_variable_that_nothing_uses_is_pointed_out(train):
    flags = ["-v", "step=1", "-v", "Rate=0.1"]
    log = train("max_steps=$steps", "optimizer.lr=$rate", more="[vars]\nsteps=2", flags=flags).err
    assert "-v step has no effect on toy.ini: did you mean steps?" in log and "-v Rate" not in log


def test_a_view_that_shows_too_little_names_the_one_that_would_do(train):
    view = "[view]\nclass=model.gradient_blocking.TemporalStatefulView\nblocked_object=<encoder>"
    error = train("decoder.encoders=[<view>]", more=view, status=2).err
    assert "use TemporalStatefulWithOutputView in place of TemporalStatefulView" in error


def test_an_average_is_not_preferred_to_later_training(train, command):
    train("save_n_best=2")
    command("average", "out")
    train("save_n_best=2", flags=["--resume"])
    assert "data.avg-0" in command("eval", "out").err
    assert "outdated.avg-0" in train("save_n_best=2", "epochs=3", flags=["--resume"]).err
    assert "avg" not in command("eval", "out").err
