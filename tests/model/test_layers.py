import pytest
import torch

from monkeyrun.encoders import RecurrentEncoder
from monkeyrun.encoders.transformer import TransformerEncoder
from monkeyrun.errors import UserError
from monkeyrun.graph import Context
from monkeyrun.model.gradient_blocking import TemporalStatefulView
from monkeyrun.model.layers import Layer, LayerMix
from monkeyrun.nn import RNNSpec
from tests.model.harness import assert_rules, frames, named, run_of

ENCODERS = {
    "recurrent": lambda depth: RecurrentEncoder(frames(), [(2, "bidirectional", "LSTM")] * depth),
    "one spec": lambda depth: RecurrentEncoder(frames(), [RNNSpec(4, num_layers=depth)]),
    "backwards": lambda depth: RecurrentEncoder(
        frames(), [(4, "backward", RNNSpec(4, num_layers=depth))]
    ),
    "transformer": lambda depth: TransformerEncoder(frames(), 6, depth, 2),
}


@pytest.fixture(params=ENCODERS)
def make(request):
    return ENCODERS[request.param]


def states(part):
    return part.temporal_states(run_of(part))


def test_a_layer_is_what_a_shallower_encoder_gives(make):
    deep = make(3)
    assert torch.equal(states(Layer(deep, 0)), states(frames()))
    assert torch.equal(states(Layer(deep, -1)), states(deep))
    for depth in (1, 2):
        shallow = make(depth)
        shallow.load_state_dict(deep.state_dict(), strict=False)
        shallow.final_norm = torch.nn.Identity()
        torch.testing.assert_close(states(Layer(deep, depth)), states(shallow))


def test_a_mix_is_a_scaled_weighted_sum(make):
    mix = LayerMix(encoder := make(2), [0, 2])
    mix.logits.data, mix.scale.data = torch.tensor([1.0, 3.0]).log(), torch.tensor(2.0)
    expected = 0.5 * states(Layer(encoder, 0)) + 1.5 * states(encoder)
    torch.testing.assert_close(states(mix), expected)


def test_a_mix_learns_behind_a_view(make):
    mix = named("mix", LayerMix(TemporalStatefulView(make(2))))
    run = run_of(mix, Context.TRAIN)
    mix.temporal_states(run).square().sum().backward()
    assert mix.logits.grad.any() and len(mix.logits) == 3
    assert set(run.plan.parameters) == {"mix.logits", "mix.scale"}


def test_a_view_blocks_the_layers_of_an_encoder_that_trains(make):
    view = TemporalStatefulView(encoder := make(2))
    run = run_of(view, Context.TRAIN, differentiable=True)
    assert encoder.layer_states(run, 1).requires_grad
    assert not view.layer_states(run, 1).requires_grad


def test_rules(make):
    assert_rules(Layer(make(2), 1))
    assert_rules(LayerMix(make(2)))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Layer(frames(), 0), "frames has no layers"),
        (lambda: Layer(ENCODERS["recurrent"](2), 3), "use 0 to 2"),
        (lambda: LayerMix(RecurrentEncoder(frames(), [(3,)]), [0, 1]), r"have \[4, 6\]"),
    ],
)
def test_errors(build, words):
    with pytest.raises(UserError, match=words):
        build()
