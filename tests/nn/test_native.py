import os
import random
import subprocess
import sys

import pytest
import torch

from monkeyrun.errors import UserError
from monkeyrun.nn import FusedRNN
from monkeyrun.nn.linear import linear
from monkeyrun.nn.native import instruction_set, library, recipe
from monkeyrun.nn.native.product import multiply_natively
from tests.nn import portable
from tests.nn.cases import assert_all_close, scattered, with_gradients


@pytest.mark.parametrize("seed", range(40))
def test_the_product_matches_torch_in_every_layout(kernels, threads, seed):
    rng = random.Random(seed)
    rows, depth, columns = (rng.choice([1, 2, 5, 16, 51, 130, 263, 530]) for _ in range(3))
    layouts = [torch.randn, lambda a, b: torch.randn(b, a + 1).T[1:], scattered]
    left, right = rng.choice(layouts)(rows, depth), rng.choice(layouts)(depth, columns)
    start = torch.randn(rows, columns + 2)
    base = rng.choice([None, torch.randn(columns), start[:, 1:-1]])
    expected = start.double()
    expected[:, 1:-1] = left.double() @ right.double() + (0 if base is None else base)
    results = [start.clone(), start.clone()]
    for count, result in zip([1, 3], results, strict=True):
        threads(count)
        out = result[:, 1:-1]
        multiply_natively(left, right, out if base is not None and base.dim() == 2 else base, out)
    assert_all_close(results[:1], [expected], 2e-6)
    assert torch.equal(*results)


@pytest.mark.parametrize("shape", [(200,), (2, 200), (5, 13, 200), (0, 200)])
def test_linear_matches_torch(kernels, shape):
    leaves = [scattered(*s).requires_grad_() for s in (shape, (150, 200), (150,))]
    expected = with_gradients([torch.nn.functional.linear(*leaves)], leaves)
    assert_all_close(with_gradients([linear(*leaves)], leaves), expected)


def test_the_result_of_linear_may_be_changed_in_place(kernels):
    leaves = [torch.randn(s, requires_grad=True) for s in ((65, 200), (150, 200))]
    expected = with_gradients([torch.nn.functional.linear(*leaves).mul_(2)], leaves)
    assert_all_close(with_gradients([linear(*leaves).mul_(2)], leaves), expected)


def test_tanh_is_precise_saturates_and_keeps_nan(kernels):
    rnn = FusedRNN(1, 1, "rnn_tanh", input_mode="skip_input")
    x = torch.cat([torch.logspace(-30, 30, 500), torch.linspace(-12, 12, 5000)])
    y = rnn(x.view(-1, 1, 1))[0].flatten()
    torch.testing.assert_close(y.double(), x.double().tanh(), rtol=5e-7, atol=0)
    assert (y[x.abs() > 10].abs() == 1).all()
    assert rnn(torch.full((1, 1, 1), torch.nan))[0].isnan().all()


@pytest.mark.skipif("avx2" not in recipe.instruction_sets(), reason="a setting of x86")
def test_fading_gradients_become_zero_and_never_denormal(kernels):
    rnn = FusedRNN(1, 1, "rnn_tanh", input_mode="skip_input")
    rnn.weight_hh_l0.detach().fill_(0.5)
    inputs = torch.zeros(1, 160, 1, requires_grad=True)
    rnn(inputs)[1].sum().backward()
    assert inputs.grad[inputs.grad != 0].min() == torch.finfo().tiny
    assert torch.tensor(torch.finfo().tiny) / 2 > 0, "the thread's setting must be restored"


def test_a_stale_library_warns_once_and_torch_serves(use_kernels, monkeypatch, caplog):
    monkeypatch.setattr(recipe, "source_hash", lambda: 0)
    use_kernels("")
    rnn = FusedRNN(2, 3, dropout=0.5, num_layers=2)
    assert rnn(torch.zeros(1, 2, 2))[0].shape == (1, 2, 3)
    assert (instruction_set(), rnn.backend_name("cpu")) == (None, "torch")
    assert caplog.text.count("built from other sources") == 1
    with pytest.raises(UserError, match="needs the compiled kernels"):
        FusedRNN(2, 3, backend="native")(torch.zeros(1, 2, 2))


def test_the_environment_chooses_the_library(use_kernels):
    use_kernels("baseline")
    assert FusedRNN(2, 3).backend_name("cpu") == "native (baseline)"
    use_kernels("none")
    assert instruction_set() is None
    use_kernels("basline")
    with pytest.raises(UserError, match="did you mean baseline"):
        instruction_set()


@pytest.mark.slow
def test_the_vectors_and_tiles_of_avx512_are_right_on_any_processor(tmp_path, pytestconfig):
    portable.build("avx512", tmp_path / "wide.so", "-O1")
    subprocess.run(
        [sys.executable, "-m", "pytest", "tests/nn", "-q", "-k", "not gpu and not benchmark"],
        env={**os.environ, library.VARIABLE: str(tmp_path / "wide.so")},
        cwd=pytestconfig.rootpath,
        check=True,
    )
