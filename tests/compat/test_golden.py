"""Models that Neural Monkey trained give Neural Monkey's results."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from monkeyrun.cli import main
from monkeyrun.compat.tf_bundle import Bundle
from monkeyrun.runners import BeamSearchRunner
from monkeyrun.runners.tensor_runner import TensorRunner

CASES = ["gru", "nematus", "transformer", "labeler"]
MORE_RUNNERS = """
[states_runner]
class=runners.tensor_runner.RepresentationRunner
output_series="states"
encoder=<encoder>
attribute="temporal_states"

[logits_runner]
class=runners.tensor_runner.RepresentationRunner
output_series="logits"
encoder=<decoder>
attribute="{logits}"
"""
BEAM_RUNNER = """
[beam_runner_{rank}]
class=runners.BeamSearchRunner
decoder=<beam_decoder>
output_series="beam{rank}"
rank={rank}
"""


@pytest.fixture
def golden(shared, tmp_path):
    shutil.copytree(shared / "neuralmonkey/golden", tmp_path / "g", copy_function=shutil.copyfile)
    for folder in (tmp_path / "g", *(tmp_path / "g" / case for case in CASES)):
        folder.chmod(0o755)
    return tmp_path / "g"


def lines(name):
    return Path(name).read_text().splitlines()


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def spy(monkeypatch, runner, method, record):
    """Sees what a runner gives for each batch, by the examples' places in the dataset."""
    seen, original = {}, getattr(runner, method)

    def wrapper(self, members):
        result = original(self, members)
        places = members[0][1].batch.positions.tolist()
        items = record(self, members, result)
        seen.setdefault(self.output_series, {}).update(zip(places, items, strict=True))
        return result

    monkeypatch.setattr(runner, method, wrapper)
    return seen


@pytest.mark.parametrize("case", CASES)
def test_the_reader_gives_the_saved_variables(shared, case):
    folder = shared / "neuralmonkey/golden" / case
    bundle, expected = Bundle(folder / "variables.data"), np.load(folder / "variables.npz")
    assert len(expected) == len(json.loads((folder / "variables.json").read_text()))
    for name in expected:
        assert torch.equal(bundle.read(name), torch.from_numpy(expected[name]))


@pytest.mark.parametrize("batch_size", [pytest.param(1, marks=pytest.mark.slow), 32])
@pytest.mark.parametrize("case", CASES)
def test_outputs_and_cross_entropies(golden, monkeypatch, case, batch_size):
    monkeypatch.chdir(golden / case)
    series = ["target"]
    edit("datasets.ini", "batch_size=32", f"batch_size={batch_size}")
    if Path("expected.beam.txt").exists():
        series += ["beam", "beam2"]
    assert main(["eval", "experiment.ini", "datasets.ini"]) == 0

    for name in series:
        pairs = zip(lines(f"output.{name}.txt"), lines(f"expected.{name}.txt"), strict=True)
        assert sum(ours == theirs for ours, theirs in pairs) >= 199, name
    pairs = zip(lines("output.xents.txt"), lines("expected.xents.txt"), strict=True)
    rows = [zip(*map(json.loads, pair), strict=True) for pair in pairs]
    errors = [abs(ours - theirs) for row in rows for ours, theirs in row]
    assert max(errors) < 2e-3
    assert np.mean(errors) < 2.5e-5


@pytest.mark.parametrize("batch_size", [pytest.param(1, marks=pytest.mark.slow), 32])
@pytest.mark.parametrize("case", ["nematus", "transformer"])
def test_the_scores_of_all_ranks(golden, monkeypatch, case, batch_size):
    monkeypatch.chdir(golden / case)
    edit("datasets.ini", "batch_size=32", f"batch_size={batch_size}")
    edit("experiment.ini", "rank=2", "rank=2\n" + BEAM_RUNNER.format(rank=4))
    edit("experiment.ini", "runners=[", "runners=[<beam_runner_4>, ")
    seen = spy(monkeypatch, BeamSearchRunner, "outputs", lambda r, m, _: r.part.search(m).scores)
    assert main(["eval", "experiment.ini", "datasets.ini"]) == 0
    expected = [
        line.strip("[]").replace(",", " ").split() for line in lines("expected.beam_scores.txt")
    ]
    scores = np.stack([seen["beam"][place] for place in range(200)])
    np.testing.assert_allclose(scores, np.array(expected, float), atol=1e-3, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_encoder_states_and_logits(golden, monkeypatch, case):
    monkeypatch.chdir(golden / case)
    more = MORE_RUNNERS.format(logits="logits" if case == "labeler" else "train_logits")
    edit("experiment.ini", "[tf_manager]", more + "\n[tf_manager]")
    edit("experiment.ini", "runners=[", "runners=[<states_runner>, <logits_runner>, ")
    seen = spy(monkeypatch, TensorRunner, "outputs", lambda runner, members, arrays: arrays)
    assert main(["eval", "experiment.ini", "datasets.ini"]) == 0
    for series, name in (("states", "encoder"), ("logits", "logits")):
        archive = np.load(f"expected.{name}.npz")
        (expected,) = (array for array in archive.values() if array.ndim == 3)
        for row in range(8):
            if (case, series, row) != ("gru", "logits", 3):  # Neural Monkey's softmax saw padding
                ours = seen[series][row]
                assert len(ours) > 1
                np.testing.assert_allclose(ours, expected[row, : len(ours)], atol=2e-3, rtol=0)


def test_a_labeler_learns_on_a_blocked_encoder_from_tensorflow(golden, monkeypatch):
    monkeypatch.chdir(golden / "labeler")
    edit("experiment.ini", "epochs=4", "epochs=1")
    assert main(["train", "experiment.ini"]) == 0
    best = Path("out", Path("out/variables.data.best").read_text().strip())
    ours, theirs = load_file(f"{best}.safetensors"), np.load("../gru/variables.npz")

    def same(key, array):
        return torch.equal(ours.pop(key), torch.from_numpy(np.ascontiguousarray(array)))

    assert same("encoder_input.embeddings.0.weight", theirs["encoder_input/embedding_matrix_0"])
    assert same("encoder.final_norm.weight", theirs["encoder/LayerNorm/gamma"])
    assert same("encoder.final_norm.bias", theirs["encoder/LayerNorm/beta"])
    for direction, short in (("forward", "fw"), ("backward", "bw")):
        cell = f"encoder/rnn_0_bidirectional/bidirectional_rnn/{short}/OrthoGRUCell"
        kernel, bias = (
            np.concatenate([theirs[f"{cell}/{name}/{leaf}"] for name in ("gates", "candidate")], -1)
            for leaf in ("kernel", "bias")
        )
        key = f"encoder.layers.0.rnn.l0.{direction}"
        for gate, columns in zip("rzn", np.split(np.arange(72), 3), strict=True):
            assert same(f"{key}.input_weight.{gate}", kernel[:20, columns].T)
            assert same(f"{key}.recurrent_weight.{gate}", kernel[20:, columns].T)
            assert same(f"{key}.input_bias.{gate}", bias[columns])
            assert same(f"{key}.recurrent_bias.{gate}", np.zeros(24, np.float32))
    assert all(key.startswith("labeler.") for key in ours)

    assert main(["eval", "out", "--json", "scores.json"]) == 0
    (scores,) = json.loads(Path("scores.json").read_text())
    assert scores["target/Accuracy"] > 0.8
