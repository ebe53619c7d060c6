import functools
import os
from pathlib import Path

import pytest
import torch

from monkeyrun.cli import main
from tests import toy

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Tests work on small tensors, and run side by side.
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the checkout, which is not part of the project."""
    if not SHARED.is_dir():
        reason = "needs the reference material in ../shared"
        (pytest.fail if os.environ.get("MONKEYRUN_REQUIRE_SHARED") else pytest.skip)(reason)
    return SHARED


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """The folder of a tiny Hugging Face model of a family, made when it is first asked for."""
    from tests.encoders import tiny_models

    return functools.cache(lambda family: tiny_models.save(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `monkeyrun` in an empty folder, and requires an exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MONKEYRUN_THREADS", "1")

    def run(*arguments, status=0):
        capfd.readouterr()
        outcome = toy.Outcome(main([str(argument) for argument in arguments]), *capfd.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def train(command):
    """Trains the toy experiment, with `more` sections and with settings as `-s` takes them."""
    toy.write_data()

    def run(*settings, more="", flags=(), status=0):
        Path("toy.ini").write_text(toy.INI + more)
        return command("train", "toy.ini", *toy.sets(*settings), *flags, status=status)

    return run
