"""What can be checked of the GPU back ends without a GPU."""

import importlib
import sys

import pytest
import torch

from monkeyrun.nn import FusedRNN, RNNSpec, backends, cells, gpu
from monkeyrun.nn.gpu import cudnn
from tests.nn.cases import (
    MODES,
    assert_all_close,
    check_random_case,
    everything,
    perturbed,
    random_state,
    twin,
)

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
STOCK = [{"rnn_mode": mode} for mode in MODES[:4]] + [{"num_proj": 3}, {"input_mode": "skip_input"}]
H100_SHARED_MEMORY = 227 * 1024


@pytest.fixture
def cudnn_call_on_the_cpu(monkeypatch):
    monkeypatch.setattr(backends, "_obstacle", lambda *arguments: None)


@pytest.fixture
def import_gates(monkeypatch):
    """Triton reads the variable when a kernel is defined, so ours are imported afresh."""

    def forget():
        ours = ("monkeyrun.nn.gpu.gates", "monkeyrun.nn.gpu.recurrence")
        for name in ours:
            sys.modules.pop(name, None)
        vars(gpu).pop("gates", None)

    def load(interpreted):
        pytest.importorskip("triton")
        monkeypatch.setenv("TRITON_INTERPRET", str(int(interpreted)))
        forget()
        return importlib.import_module("monkeyrun.nn.gpu.gates")

    yield load
    forget()
    backends._triton_is_trusted.cache_clear()


@pytest.mark.parametrize("lengths", [None, [2, 0, 4], [0, 0, 0]])
@pytest.mark.parametrize("options", STOCK)
def test_the_cudnn_call_matches_the_definition(cudnn_call_on_the_cpu, options, lengths):
    rnn = FusedRNN(
        5, 5, num_layers=2, direction="bidirectional", dropout=0.2, backend="cudnn", **options
    )
    cudnn.flatten_parameters(perturbed(rnn))
    case = torch.randn(3, 4, 5), lengths, random_state(rnn, 3)
    for training in (True, False):
        rnn.train(training)
        assert_all_close(everything(rnn, *case), everything(twin(rnn, "torch"), *case))
    with torch.no_grad():
        torch.testing.assert_close(rnn(*case[:2]), twin(rnn, "torch")(*case[:2]))


def test_the_cudnn_call_has_second_derivatives_and_second_passes(cudnn_call_on_the_cpu):
    rnn = FusedRNN(2, 3, backend="cudnn").double()
    inputs = torch.randn(2, 3, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: rnn(x, [1, 3])[0], inputs)
    assert torch.autograd.gradgradcheck(lambda x: rnn(x, [1, 3])[0], inputs)


@pytest.mark.parametrize("seed", range(30))
def test_triton_matches_the_definition_in_the_interpreter(import_gates, seed):
    import_gates(interpreted=True)
    check_random_case(seed, "triton", sizes=(3, 17), batches=(1, 3))


@pytest.mark.parametrize("mode", MODES)
def test_the_trial_passes_with_several_blocks_and_in_inference_mode(import_gates, mode):
    import_gates(interpreted=True)
    generator = torch.get_rng_state()
    with torch.inference_mode():
        assert backends._triton_is_trusted(RNNSpec(260, mode, layer_norm=True, truncate=2), CPU)
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("fault", ["gradient", "exception"])
def test_kernels_that_fail_the_trial_are_not_used(monkeypatch, caplog, fault):
    def broken(mode, truncate, packing, inputs, sweeps):
        if fault == "exception":
            raise RuntimeError("no compiler")
        return cells.run_layer(mode, truncate, packing, 2 * inputs - inputs.detach(), sweeps)

    monkeypatch.setattr(backends, "_triton", broken)
    assert not backends._triton_is_trusted.__wrapped__(RNNSpec(4), CPU)
    assert "Triton kernels are not used" in caplog.text


@pytest.mark.parametrize(
    ("options", "dtype", "trusted", "expected"),
    [
        ({}, torch.float32, True, "cudnn"),
        ({}, torch.float64, True, "torch"),
        ({"zoneout": 0.1}, torch.float32, True, "triton"),
        ({"rnn_mode": "gru_reset_before"}, torch.float32, False, "torch"),
    ],
)
def test_the_choice_on_a_gpu(monkeypatch, options, dtype, trusted, expected):
    monkeypatch.setattr(torch.backends.cudnn, "is_available", lambda: True)
    monkeypatch.setattr(backends, "_has_triton", lambda: True)
    monkeypatch.setattr(backends, "_triton_is_trusted", lambda spec, device: trusted)
    assert backends.choose(RNNSpec(4, **options), CUDA, dtype).name == expected


@pytest.mark.slow
@pytest.mark.parametrize("way", ["forward", "backward"])
@pytest.mark.parametrize("name", ["plain", "lstm", "reset", "update"])
def test_the_kernels_compile_for_sm_90(import_gates, monkeypatch, tmp_path, name, way):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(import_gates(interpreted=False), f"{name}_{way}")
    import triton
    from triton.backends.compiler import GPUTarget

    from monkeyrun.nn.gpu.recurrence import BLOCK

    signature = {n: "constexpr" if n.isupper() else "*fp32" for n in kernel.arg_names}
    flags = [n for n in kernel.arg_names if n.isupper() and n != "BLOCK"]
    for value in [False, True][: 1 + len(flags)]:
        constants = {"BLOCK": BLOCK, **dict.fromkeys(flags, value)}
        source = triton.compiler.ASTSource(kernel, signature | {"units": "i32"}, constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= H100_SHARED_MEMORY
