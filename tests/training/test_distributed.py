import os
import subprocess
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

import monkeyrun
from tests import toy
from tests.processes import EVERYTHING, EVERYTHING_ON, free_port, launch, log

pytestmark = pytest.mark.slow

# Processes draw their own dropout masks and samples, and Adam would magnify rounding.
DETERMINISTIC = toy.sets(
    *("encoder.dropout=0", "decoder.dropout=0", "other_task.objectives=[<label_cost>]"),
    *("optimizer.class=torch.optim.SGD", "optimizer.momentum=0.9", "probing.optimizer=<optimizer>"),
    *(
        "letters.unk_sample_prob=0",
        "test_datasets=[<val>]",
        "val.outputs=[('target', 'hypotheses')]",
    ),
)
ARGUMENTS = ["train", "toy.ini", *EVERYTHING_ON, *DETERMINISTIC]


@pytest.fixture
def alone(command):
    """The run of one process. An epoch's last batch has 1 example, and validation 2 batches."""
    toy.write_data(train=49)
    Path("toy.ini").write_text(toy.INI + EVERYTHING)
    command(*ARGUMENTS, "-s", "output=alone")
    return Path("hypotheses").read_text()


def assert_same_as_alone(hypotheses):
    assert_close(toy.weights(), toy.weights("alone"), rtol=1e-4, atol=1e-5)
    assert Path("hypotheses").read_text() == hypotheses
    for row, expected in zip(toy.reports(), toy.reports("alone"), strict=True):
        for key in (key for key in expected if "second" not in key):
            assert row[key] == expected[key] or row[key] == pytest.approx(expected[key], 1e-4)


def test_three_processes_make_the_updates_of_one(alone):
    assert launch(ARGUMENTS, 3) == [0, 0, 0], log()
    assert_same_as_alone(alone)
    assert log(1) == log(2) == ""
    assert len(list(Path("out").glob("events.*"))) == 1
    assert launch(ARGUMENTS, 3) == [2, 2, 2]
    assert "already holds a run" in log()


def test_two_torchrun_nodes_train_together(alone):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += [
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
        "--local-addr=127.0.0.1",
    ]
    checkout = str(Path(monkeyrun.__file__).parents[1])
    environment = os.environ | {"PYTHONPATH": checkout, "GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen(
            [*torchrun, f"--node-rank={rank}", "-m", "monkeyrun", *ARGUMENTS], env=environment
        )
        for rank in range(2)
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert "in each of 2 processes" in Path("out/experiment.log").read_text()
    assert_same_as_alone(alone)
