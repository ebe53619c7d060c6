"""Seeded random networks and batches, and comparisons of everything that they compute."""

import random
from dataclasses import replace

import torch

from monkeyrun.nn import RNNSpec

MODES = ["rnn_tanh", "rnn_relu", "lstm", "gru", "gru_reset_before"]


def random_spec(rng, mode, sizes=(1, 3, 8, 17, 35, 70)):
    units = rng.choice(sizes)

    def sometimes(value):
        return value if rng.random() < 0.35 else type(value)()

    return RNNSpec(
        units,
        mode,
        num_layers=rng.choice([1, 1, 2, 3]),
        direction=rng.choice(["unidirectional", "bidirectional"]),
        input_mode=rng.choice(["linear_input", "auto_select"]),
        num_proj=sometimes(rng.randint(1, units)) if mode == "lstm" else 0,
        dropout=sometimes(0.3),
        layer_norm=sometimes(units > 3),
        recurrent_dropout=sometimes(0.25),
        zoneout=sometimes(0.2),
        truncate=sometimes(rng.randint(1, 3)),
    )


def perturbed(module):
    """Biases start at 0 and gains at 1, which would hide a mistake in their use."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += torch.randn_like(parameter) * 0.3 / parameter.shape[-1] ** 0.5
    return module


def twin(rnn, backend):
    other = replace(rnn.spec, backend=backend).build(rnn.input_size).train(rnn.training)
    other.load_state_dict(rnn.state_dict())
    return other


def scattered(*shape):
    """A random tensor none of whose strides is 1."""
    return torch.randn(*shape[::-1], 2)[..., 0].permute(*range(len(shape))[::-1])


def random_state(rnn, batch):
    blocks = rnn.num_layers * rnn.spec.directions
    sizes = [rnn.spec.h_size, rnn.num_units][: 1 + (rnn.rnn_mode == "lstm")]
    return [scattered(blocks, batch, size) for size in sizes]


def run(rnn, inputs, lengths, *state):
    """Outputs and final states as one list."""
    outputs, final = rnn(inputs, lengths, state if len(state) == 2 else state[0])
    return [outputs, *(final if isinstance(final, tuple) else [final])]


def with_gradients(results, leaves, **options):
    generator = torch.Generator().manual_seed(1)
    loss = sum((r * torch.randn(r.shape, generator=generator).to(r)).sum() for r in results)
    return [*results, *torch.autograd.grad(loss, leaves, materialize_grads=True, **options)]


def everything(rnn, inputs, lengths, state):
    """Results and all gradients, with the same dropout each time."""
    dtype = next(rnn.parameters()).dtype
    leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in (inputs, *state)]
    torch.manual_seed(7)
    results = run(rnn, leaves[0], lengths, *leaves[1:])
    return with_gradients(results, [*leaves, *rnn.parameters()])


def assert_all_close(actual, expected, tolerance=2e-5):
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        scale = max(1, float(theirs.detach().abs().max())) if theirs.numel() else 1
        torch.testing.assert_close(
            ours.double(),
            theirs.double(),
            rtol=0,
            atol=tolerance * scale,
            msg=lambda text, index=index: f"tensor {index}: {text}",
        )


def check_random_case(seed, backend, sizes=(1, 3, 8, 17, 35, 70), batches=(1, 2, 5, 14)):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    spec = replace(random_spec(rng, MODES[seed % 5], sizes), backend=backend)
    rnn = perturbed(spec.build(rng.choice([spec.num_units, 5]))).train(rng.random() < 0.8)
    batch, time = rng.choice(batches), rng.choice([0, 1, 4, 4, 7, 7])
    lengths = rng.choice([None, *2 * [[rng.randint(0, time) for _ in range(batch)]]])
    case = scattered(batch, time, rnn.input_size), lengths, random_state(rnn, batch)
    expected = everything(twin(rnn, "torch").double(), *case)
    assert_all_close(everything(rnn, *case), expected, 5e-4 if spec.layer_norm else 2e-5)
