import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from monkeyrun.nn import FusedRNN, RNNSpec, backends
from tests.nn.cases import (
    MODES,
    assert_all_close,
    check_random_case,
    everything,
    perturbed,
    random_state,
    run,
    twin,
    with_gradients,
)

STOCK = {
    "tanh": lambda **options: nn.RNN(6, 19, **options),
    "relu": lambda **options: nn.RNN(6, 19, nonlinearity="relu", **options),
    "gru": lambda **options: nn.GRU(6, 19, **options),
    "lstm": lambda **options: nn.LSTM(6, 19, **options),
    "projected": lambda **options: nn.LSTM(6, 19, proj_size=5, **options),
}
NOISY = {"num_layers": 2, "dropout": 0.3, "recurrent_dropout": 0.2, "zoneout": 0.2}


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("kind", STOCK)
def test_matches_torch_nn(kernels, kind, backend):
    module = STOCK[kind](num_layers=2, bidirectional=True, batch_first=True)
    rnn = FusedRNN.from_torch(module, backend)

    def packed(inputs, lengths, state):
        outputs, final = module(pack_padded_sequence(inputs, lengths, True, False), state)
        return pad_packed_sequence(outputs, True, total_length=inputs.shape[1])[0], final

    packed.parameters = module.parameters
    case = torch.randn(7, 6, 6), [2, 5, 1, 5, 3, 4, 1], random_state(rnn, 7)
    assert_all_close(everything(rnn, *case), everything(packed, *case))


@pytest.mark.parametrize("seed", range(100))
def test_native_matches_the_definition(kernels, seed):
    check_random_case(seed, "native")


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_gradients_match_finite_differences(kernels, mode, layer_norm):
    rnn = FusedRNN(3, 9, mode, direction="bidirectional", layer_norm=layer_norm, **NOISY)
    inputs, lengths, state = torch.randn(3, 4, 3), [4, 2, 3], random_state(rnn, 3)
    computed = everything(perturbed(rnn), inputs, lengths, state)[1 + len(state) :]
    exact = twin(rnn, "torch").double()
    leaves = [inputs.double(), *(part.double() for part in state), *exact.parameters()]

    def loss(leaf, change):
        leaf += change
        torch.manual_seed(7)
        results = run(exact, leaves[0], lengths, *leaves[1 : 1 + len(state)])
        leaf -= change
        generator = torch.Generator().manual_seed(1)
        return sum((r * torch.randn(r.shape, generator=generator)).sum() for r in results)

    with torch.no_grad():
        for leaf, gradient in zip(leaves, computed, strict=True):
            way = torch.randn_like(leaf)
            slope = (loss(leaf, 1e-7 * way) - loss(leaf, -1e-7 * way)) / 2e-7
            assert float((gradient * way).sum()) == pytest.approx(float(slope), rel=2e-3, abs=2e-3)


def test_reset_before_follows_chos_equations():
    rnn = perturbed(FusedRNN(3, 4, "gru_reset_before"))
    (wr, wz, wn, rr, rz, rn), (br, bz, bn, cr, cz, cn) = rnn.to_canonical()
    x, h = torch.randn(3), torch.randn(4)
    r, z = (wr @ x + br + rr @ h + cr).sigmoid(), (wz @ x + bz + rz @ h + cz).sigmoid()
    expected = z * h + (1 - z) * (wn @ x + bn + rn @ (r * h) + cn).tanh()
    torch.testing.assert_close(rnn(x[None, None], state=h[None, None])[0][0, 0], expected)


def test_layer_norm_zoneout_and_skip_input_follow_their_equations():
    options = {"layer_norm": True, "zoneout": 0.25, "input_mode": "skip_input"}
    rnn = perturbed(FusedRNN(4, 4, "rnn_tanh", **options)).eval()
    x, h = torch.randn(4), torch.randn(4)
    from_x = nn.functional.layer_norm(x, [4], rnn.gain_ih_l0, rnn.bias_ih_l0)
    from_h = nn.functional.layer_norm(rnn.weight_hh_l0 @ h, [4], rnn.gain_hh_l0, rnn.bias_hh_l0)
    expected = 0.25 * h + 0.75 * (from_x + from_h).tanh()
    torch.testing.assert_close(rnn(x[None, None], state=h[None, None])[0][0, 0], expected)
    assert "weight_ih_l0" not in rnn.state_dict()


def test_zoneout_keeps_units_at_its_rate():
    outputs, _ = FusedRNN(4, 50, "gru", zoneout=0.3)(torch.randn(20, 21, 4))
    kept = (outputs[:, 1:] - outputs[:, :-1]).abs() < 1e-6
    assert float(kept.float().mean()) == pytest.approx(0.3, abs=0.02)


def test_recurrent_dropout_holds_one_mask_per_sequence():
    rnn = FusedRNN(1, 400, "rnn_relu", recurrent_dropout=0.5)
    rnn.load_canonical([torch.zeros(400, 1), torch.eye(400)], [torch.zeros(400)] * 2)
    outputs, _ = rnn(torch.zeros(1, 3, 1), state=torch.ones(1, 1, 400))
    assert set(outputs[0, 2].tolist()) == {0, 8}
    assert torch.equal(outputs[0, 2], 4 * outputs[0, 0])


def test_truncate_confines_gradients_to_chunks():
    inputs = torch.randn(1, 8, 2, requires_grad=True)
    outputs, _ = FusedRNN(2, 3, direction="bidirectional", truncate=3)(inputs)
    outputs[0, 4].sum().backward()
    assert inputs.grad[0].any(1).nonzero().flatten().tolist() == [3, 4, 5]


@pytest.mark.parametrize("mode", MODES)
def test_second_derivatives_use_the_same_masks(mode):
    rnn = perturbed(FusedRNN(3, 5, mode, direction="bidirectional", **NOISY))
    inputs = torch.randn(3, 4, 3, requires_grad=True)

    def second(network):
        torch.manual_seed(1)
        outputs, _ = network(inputs, [4, 0, 2])
        (first,) = torch.autograd.grad(outputs.square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [inputs, *network.parameters()])

    assert second(rnn)[0].any()
    assert_all_close(second(rnn), second(twin(rnn, "torch")), 1e-4)


def test_float64_passes_gradgradcheck():
    rnn = FusedRNN(2, 2, "lstm").double()
    inputs = torch.randn(2, 3, 2, dtype=torch.float64, requires_grad=True)
    assert rnn.backend_name("cpu") == "torch"
    assert torch.autograd.gradgradcheck(lambda x: rnn(x, [3, 1])[0], inputs)


def test_vectorised_gradients_work():
    rnn, inputs = FusedRNN(2, 3, "gru"), torch.randn(2, 3, 2)

    def outputs(x):
        return rnn(x, [3, 2])[0]

    expected = torch.autograd.functional.jacobian(outputs, inputs)
    vectorised = torch.autograd.functional.jacobian(outputs, inputs, vectorize=True)
    result = outputs(inputs.requires_grad_())
    mapped = torch.vmap(lambda d: torch.autograd.grad(result, inputs, d, retain_graph=True)[0])
    rows = mapped(torch.eye(18).view(18, 2, 3, 3)).view_as(expected)
    assert_all_close([vectorised, rows, torch.func.jacrev(outputs)(inputs)], [expected] * 3)


def test_a_retained_graph_gives_the_same_gradients_again():
    rnn = FusedRNN(3, 5, **NOISY)
    results = [rnn(torch.randn(2, 4, 3))[0]]
    first = with_gradients(results, list(rnn.parameters()), retain_graph=True)
    assert_all_close(with_gradients(results, list(rnn.parameters())), first, 0)


@pytest.mark.parametrize("direction", ["unidirectional", "bidirectional"])
def test_threads_change_no_bit_of_the_time_loop(kernels, threads, direction):
    rnn = FusedRNN(40, 64, direction=direction, layer_norm=True, **NOISY)
    case = torch.randn(23, 9, 40), torch.randint(10, (23,)), random_state(rnn, 23)
    single = everything(rnn, *case)
    for count in (2, 3):
        threads(count)
        several = everything(rnn, *case)
        assert_all_close(several, single, 1e-4)
        assert_all_close(everything(rnn, *case), several, 0)


def test_python_threads_can_share_a_network():
    rnn, batches = FusedRNN(8, 32).eval(), torch.randn(8, 5, 20, 8)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: rnn(batch)[0], batches))
    assert_all_close(results, [rnn(batch)[0] for batch in batches])


def test_padding_is_never_read_and_empty_sequences_keep_their_state():
    rnn = FusedRNN(3, 4, "gru", direction="bidirectional")
    inputs, (state,) = torch.randn(2, 3, 3), random_state(rnn, 2)
    inputs[0], inputs[1, 2] = torch.nan, torch.nan
    outputs, final, d_inputs, *others = everything(rnn, inputs, [0, 2], [state])
    assert all(tensor.isfinite().all() for tensor in (outputs, d_inputs, *others))
    assert not torch.cat([outputs[0], outputs[1, 2:]]).any()
    assert not torch.cat([d_inputs[0], d_inputs[1, 2:]]).any()
    assert torch.equal(final[:, 0], state[:, 0])


def test_an_empty_batch():
    outputs, (h, _) = FusedRNN(3, 4)(torch.zeros(0, 5, 3), [])
    outputs.sum().backward()
    assert (outputs.shape, h.shape) == ((0, 5, 4), (1, 0, 4))


def test_seeds_make_a_stream_that_the_state_dict_resumes():
    rnn, inputs = FusedRNN(3, 8, seed=1, seed2=2, **NOISY), torch.randn(2, 4, 3)
    generator = torch.get_rng_state()
    first = rnn(inputs)[0]
    saved = copy.deepcopy(rnn.state_dict())
    second = rnn(inputs)[0]
    assert torch.equal(torch.get_rng_state(), generator)
    assert not torch.equal(first, second)
    for seed2, same in [(2, True), (3, False)]:
        resumed = FusedRNN(3, 8, seed=1, seed2=seed2, **NOISY)
        resumed.load_state_dict(saved)
        assert torch.equal(resumed(inputs)[0], second) == same


@pytest.mark.parametrize("options", [{"rnn_mode": m} for m in MODES] + [{"num_proj": 3}])
@pytest.mark.parametrize(("layers", "zoneout"), [(1, 0), (2, 0), (2, 0.1)])
@pytest.mark.parametrize("large", [0, 10**9])
def test_stepping_equals_the_whole_pass(monkeypatch, options, layers, zoneout, large):
    monkeypatch.setattr(backends, "_LARGE_STEP", large)
    rnn = perturbed(FusedRNN(3, 5, num_layers=layers, zoneout=zoneout, **options)).eval()
    inputs, start = torch.randn(2, 4, 3), torch.randn(2, 5)
    state, outputs = rnn.state_from(start), []
    for step_inputs in inputs.unbind(1):
        output, state = rnn.step(step_inputs, state)
        outputs.append(output)
    parts = [start[:, : part.shape[2]].expand_as(part) for part in random_state(rnn, 2)]
    whole, leaves = run(rnn, inputs, None, *parts)[0], list(rnn.parameters())
    stepped = torch.stack(outputs, 1)
    assert_all_close(with_gradients([stepped], leaves), with_gradients([whole], leaves))


def test_autocast_computes_in_float32():
    rnn, inputs = FusedRNN(3, 4), torch.randn(2, 3, 3).bfloat16()
    expected = with_gradients([rnn(inputs.float())[0]], list(rnn.parameters()))
    with torch.autocast("cpu"):
        assert_all_close(with_gradients([rnn(inputs)[0]], list(rnn.parameters())), expected, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": torch.zeros(2, 4, 5)}, r"inputs has shape \(2, 4, 5\)"),
        ({"inputs": torch.zeros(4, 3)}, "inputs has shape"),
        ({"inputs": torch.zeros(2, 4, 3).double()}, "float64"),
        ({"inputs": torch.zeros(2, 4, 3, device="meta")}, "device meta"),
        ({"lengths": [1, 5]}, "only 4 time steps"),
        ({"lengths": [1, -1]}, "negative"),
        ({"lengths": [1]}, "lengths has shape"),
        ({"lengths": [1.5, 2]}, "integers"),
        ({"state": torch.zeros(1, 2, 6)}, "a pair"),
        ({"state": (torch.zeros(1, 2, 6), torch.zeros(1, 3, 6))}, "state c has shape"),
    ],
)
def test_wrong_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        FusedRNN(3, 6)(**{"inputs": torch.zeros(2, 4, 3), **arguments})


def test_replaced_parameters_are_used_and_checked():
    rnn, other, inputs = FusedRNN(3, 4), FusedRNN(3, 4), torch.randn(2, 3, 3)
    for name, parameter in other.named_parameters():
        setattr(rnn, name, parameter)
    assert torch.equal(rnn(inputs)[0], other(inputs)[0])
    rnn.bias_hh_l0 = nn.Parameter(torch.zeros(15))
    with pytest.raises(ValueError, match="bias_hh_l0 has shape"):
        rnn(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rnn_mode": "LSTM"}, "did you mean lstm"),
        ({"num_layers": 0}, "at least 1"),
        ({"zoneout": 1.0}, "below 1"),
        ({"rnn_mode": "gru", "num_proj": 2}, "only an LSTM"),
        ({"input_mode": "skip_input"}, "as wide as"),
        ({"backend": "cudnn", "layer_norm": True}, "has no layer_norm"),
    ],
)
def test_wrong_options_raise(options, message):
    with pytest.raises(ValueError, match=message):
        RNNSpec(4, **options).build(3)


def test_a_named_backend_that_cannot_serve_raises():
    with pytest.raises(ValueError, match="runs on cuda"):
        FusedRNN(3, 4, backend="cudnn")(torch.zeros(1, 1, 3))
    with pytest.raises(ValueError, match="float64"):
        FusedRNN(3, 4, backend="native").double()(torch.zeros(1, 1, 3).double())


def test_options_are_readable_and_shown():
    rnn = copy.deepcopy(RNNSpec(4, "gru", zoneout=0.1).build(3))
    assert (rnn.num_units, rnn.zoneout) == (4, 0.1)
    assert repr(rnn) == "FusedRNN(3, 4, rnn_mode='gru', zoneout=0.1)"
