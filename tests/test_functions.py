import math

import pytest
import torch

from monkeyrun import functions


def test_noam_decay():
    rate = functions.noam_decay(2.0, 16, 4)
    assert [rate(n) for n in (0, 2, 4, 16)] == pytest.approx([0, 0.125, 0.25, 0.125])


def test_linear_decay():
    rate = functions.linear_decay(1.0, 10, warmup_steps=2, final_rate=0.2)
    assert [rate(n) for n in (0, 1, 2, 6, 10, 99)] == pytest.approx([0.5, 1, 1, 0.6, 0.2, 0.2])


def test_a_warm_up_too_long_for_the_run_is_cut(caplog):
    rate = functions.linear_decay(1.0, 20, warmup_steps=75)
    assert [rate(step) for step in (0, 1, 11, 20)] == [0.5, 1, 0.5, 0]
    assert "cut to a tenth" in caplog.text


def test_inverse_sigmoid_decay():
    value = functions.inverse_sigmoid_decay(functions.global_step(), 2.0, 1.0, 3.0)
    assert [value(0), value(2), value(10**9)] == pytest.approx([7 / 3, 1 + 4 / (2 + math.e), 1])


def test_piecewise_function():
    value = functions.piecewise_function(functions.global_step(), [3, 2, 1], [2, 4])
    assert [value(n) for n in range(6)] == [3, 3, 2, 2, 1, 1]


@pytest.mark.parametrize("distribution", ["truncated_normal", "untruncated_normal", "uniform"])
@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 100), ("fan_out", 400), ("fan_avg", 250)])
def test_variance_scaling(mode, fan, distribution):
    weight = functions.variance_scaling_(torch.empty(400, 100), 2.0, mode, distribution)
    assert weight.var().item() == pytest.approx(2 / fan, rel=0.03)
