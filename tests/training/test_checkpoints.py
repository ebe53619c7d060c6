import math
import random

import pytest
import torch
from safetensors.torch import save_file

from monkeyrun.errors import UserError
from monkeyrun.graph import Model
from monkeyrun.training import tensor_file
from monkeyrun.training.best import BestCheckpoints
from monkeyrun.training.weights import Checkpoint, save_weights
from tests.toy import differing
from tests.trainers.workshop import heads


def kept_scores(folder):
    return sorted(tensor_file.read_header(p)["score"] for p in folder.glob("*.safetensors"))


@pytest.mark.parametrize(
    ("count", "lower_is_better", "scores", "kept", "best_step"),
    [
        (2, False, [2, 6, 4], [4, 6], 1),
        (2, True, [2, 6, 4], [2, 4], 0),
        (1, False, [0, 0, 0], [0], 0),
        (2, False, [math.nan, 1, math.inf], [1], 1),
    ],
)
def test_the_best_are_kept(tmp_path, count, lower_is_better, scores, kept, best_step):
    model = Model(heads())
    for step, score in enumerate(scores):  # each time anew, as after a kill
        best = BestCheckpoints(tmp_path, count, lower_is_better)
        best.offer(model, score, step)
    assert kept_scores(tmp_path) == kept
    pointed = tmp_path / ((tmp_path / "variables.data.best").read_text() + ".safetensors")
    assert tensor_file.read_header(pointed)["step"] == best.best.step == best_step


def test_a_step_that_is_made_again_takes_no_second_place(tmp_path):
    model, best = Model(heads()), BestCheckpoints(tmp_path, 3, False)
    for step, score in [(1, 5), (2, 7), (1, 5), (2, 7)]:
        best.offer(model, score, step)
    assert kept_scores(tmp_path) == [5, 7]


def test_a_damaged_checkpoint_gives_a_clear_error_or_the_right_weights(tmp_path):
    model, generator = Model(heads()), random.Random(0)
    expected = {key: tensor.clone() for key, tensor in model.tensors().items()}
    save_weights(model, tmp_path / "whole")
    whole, refused = (tmp_path / "whole.safetensors").read_bytes(), 0
    for _ in range(400):
        place = generator.randrange(generator.choice([8, 300, len(whole)]))
        flipped = bytes([whole[place] ^ 1 << generator.randrange(8)]) + whole[place + 1 :]
        rest = generator.choice(
            [flipped, flipped, b"", whole[place + 1 :], b"\0" * 64 + whole[place + 64 :]]
        )
        (tmp_path / "damaged.safetensors").write_bytes(whole[:place] + rest)
        try:
            Checkpoint.read(tmp_path / "damaged", model).load(model)
        except UserError as error:
            assert "damaged.safetensors" in str(error)
            refused += 1
        assert not differing(expected, model.tensors())
    assert refused > 300


def test_a_newer_format_is_refused_by_name(tmp_path):
    save_file({"a": torch.zeros(1)}, tmp_path / "new.safetensors", {"format_version": "2"})
    with pytest.raises(UserError, match="format version is 2"):
        tensor_file.read(tmp_path / "new.safetensors")


def test_a_checkpoint_that_does_not_fit_lists_its_tensors_and_changes_nothing(tmp_path):
    model = Model(heads())
    tensors = {key: tensor + 1 for key, tensor in model.tensors().items()}
    tensors["dec.output.weight"] = tensors["dec.output.weight"].T.contiguous()
    tensors["dec.extra"] = tensors.pop("dec.output.bias")
    save_file(tensors, tmp_path / "other.safetensors")
    before = {key: tensor.clone() for key, tensor in model.tensors().items()}
    with pytest.raises(UserError) as error:
        Checkpoint.read(tmp_path / "other", model).load(model)
    for words in ("dec.extra is not in", "dec.output.bias is missing", "weight is [8, 12] here"):
        assert words in str(error.value)
    assert not differing(before, model.tensors())
