import re
from dataclasses import asdict

import pytest
import torch
from torch import nn

from monkeyrun.nn import FusedRNN, canonical_to_params, params_to_canonical
from tests.nn.cases import perturbed

OPTIONS = {"num_layers": 2, "direction": "bidirectional", "num_proj": 2}


def test_order_counts_and_shapes_are_cudnns():
    module = nn.LSTM(3, 5, num_layers=2, bidirectional=True, proj_size=2)
    weights, biases = FusedRNN.from_torch(module).to_canonical()
    expected_weights, expected_biases = [], []
    for input_weight, recurrent, input_bias, recurrent_bias, projection in module.all_weights:
        expected_weights += [*input_weight.chunk(4), *recurrent.chunk(4), projection]
        expected_biases += [*input_bias.chunk(4), *recurrent_bias.chunk(4)]
    assert (len(weights), len(biases)) == (36, 32)
    assert all(map(torch.equal, weights + biases, expected_weights + expected_biases))


@pytest.mark.parametrize(
    "options", [OPTIONS, {"rnn_mode": "gru"}, {"input_mode": "skip_input", "num_layers": 2}]
)
def test_a_round_trip_through_the_flat_buffer(options):
    source, target = perturbed(FusedRNN(5, 5, **options)), FusedRNN(5, 5, **options)
    weights, biases = source.to_canonical()
    params = canonical_to_params(weights, biases, 5, 5, **options)
    assert len(params) == sum(parameter.numel() for parameter in source.parameters())
    assert torch.equal(params[-5:], biases[-1])
    target.load_canonical(*params_to_canonical(params, 5, 5, **options))
    inputs = torch.randn(2, 3, 5)
    assert torch.equal(target(inputs)[0], source(inputs)[0])
    torch.testing.assert_close(target.to_torch()(inputs)[0], source(inputs)[0])


def test_errors_name_the_fault_and_change_nothing():
    rnn = FusedRNN(3, 5, **OPTIONS)
    weights, biases = FusedRNN(3, 5, **OPTIONS).to_canonical()
    before = rnn.weight_ih_l0.clone()
    with pytest.raises(ValueError, match="32 canonical biases, but 31"):
        rnn.load_canonical(weights, biases[1:])
    weights[5] = weights[5].T
    message = r"weights\[5\] \(l0.forward.recurrent_weight.f\).*transposed"
    with pytest.raises(ValueError, match=message):
        canonical_to_params(weights, biases, 3, 5, **OPTIONS)
    with pytest.raises(ValueError, match=message):
        rnn.load_canonical(weights, biases)
    with pytest.raises(ValueError, match="flat buffer of 200 values"):
        params_to_canonical(torch.zeros(7), 3, 5)
    assert torch.equal(rnn.weight_ih_l0, before)


def test_the_views_cover_each_parameter_once():
    rnn = FusedRNN(5, 5, layer_norm=True, input_mode="skip_input", **OPTIONS)
    before = [parameter.clone() for parameter in rnn.parameters()]
    for view in rnn.canonical_views().values():
        view += 1
    assert all(torch.equal(new, old + 1) for new, old in zip(rnn.parameters(), before, strict=True))
    assert next(iter(FusedRNN(1, 1, "gru").canonical_views())) == "l0.forward.input_weight.r"


def test_from_torch_takes_a_module_without_biases_in_its_dtype():
    module, inputs = nn.GRU(3, 4, bias=False).double(), torch.randn(5, 2, 3).double()
    outputs, _ = FusedRNN.from_torch(module)(inputs.transpose(0, 1))
    torch.testing.assert_close(outputs.transpose(0, 1), module(inputs)[0])


def test_what_torch_or_cudnn_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="no RNN with gru_reset_before or zoneout"):
        FusedRNN(2, 3, "gru_reset_before", zoneout=0.1).to_torch()
    with pytest.raises(ValueError, match="gains of layer_norm"):
        FusedRNN(2, 3, layer_norm=True).to_canonical()


def test_the_manual_runs_and_names_every_option(pytestconfig):
    text = (pytestconfig.rootpath / "docs/fused-rnn.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert all(f"`{option}`" in text for option in asdict(names["rnn"].spec))
