"""Runs that an earlier release wrote must open for good. Never make `stored/1/` again.

Both are of `toy.INI`, with the data that `toy.write_data` makes. One was stopped by a signal.
"""

import shutil
from pathlib import Path

import pytest
from torch.testing import assert_close

from tests import toy

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir()))
def runs(request, command):
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)


def test_a_finished_run_predicts_and_scores_as_it_did(runs, command):
    assert command("predict", "finished", "val.source").out == Path("predictions").read_text()
    best = max(toy.reports("finished", "val"), key=lambda row: row["target/Accuracy"])
    out = command("eval", "finished").out
    assert all(
        f"{key} {best[key]:.3g}"[:-1] in out for key in ("target/train_xent", "target/Accuracy")
    )


def test_an_interrupted_run_ends_as_the_finished_one_did(runs, command):
    err = command("train", "interrupted/experiment.ini", "--resume").err
    assert "resuming after step 9" in err
    assert_close(toy.weights("interrupted"), toy.weights("finished"), rtol=1e-3, atol=1e-3)
    rows = [
        [(r["kind"], r["step"], r["tokens"]) for r in toy.reports(d)]
        for d in ("interrupted", "finished")
    ]
    assert rows[0] == rows[1]
