import pytest
import torch

from monkeyrun.encoders import RecurrentEncoder
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller
from monkeyrun.graph import Context, once_per_batch
from monkeyrun.model import gradient_blocking as blocking
from monkeyrun.model import gradient_reversal as reversal
from monkeyrun.model.stateful import Stateful
from monkeyrun.testing import check_part
from tests.model import harness
from tests.model.harness import EXAMPLES, frames, run_of

VIEWS = {
    blocking.StatefulView: ["output"],
    blocking.TemporalStatefulView: ["temporal_states"],
    blocking.SpatialStatefulView: ["spatial_states"],
    blocking.TemporalStatefulWithOutputView: ["output", "temporal_states"],
    blocking.SpatialStatefulWithOutputView: ["output", "spatial_states"],
    reversal.StatefulView: ["output"],
    reversal.TemporalStatefulView: ["temporal_states"],
    reversal.SpatialStatefulView: ["spatial_states"],
}


def source_for(view):
    if "Spatial" in view.__name__:
        return SpatialFiller([2, 3, 4], "grid", 3)
    return RecurrentEncoder(frames(), [(3,)])


def gradient(part, member, source, context=Context.TRAIN, **plan):
    values = getattr(part, member)(run_of(part, context, **plan))
    if not values.requires_grad:
        return None
    return torch.autograd.grad(values.cos().sum(), next(source.parameters()))[0]


@pytest.mark.parametrize("view", VIEWS)
def test_rules(view):
    check_part(view(source_for(view)), EXAMPLES)
    harness.assert_bf16_is_near_float32(view(source_for(view)))


@pytest.mark.parametrize(
    ("view", "member"), [(v, m) for v, members in VIEWS.items() for m in members]
)
def test_gradients(view, member):
    source = source_for(view)
    true = gradient(source, member, source)
    assert true.any()
    outside = gradient(view(source), member, source, Context.EVAL, differentiable=True)
    torch.testing.assert_close(outside, true)
    if issubclass(view, reversal.ReversalView):
        assert torch.equal(gradient(view(source), member, source), -true)
        return
    assert gradient(view(source), member, source) is None
    assert gradient(view(source, 3), member, source, step=1) is None
    assert torch.equal(gradient(view(source, 3), member, source, step=2), true)


class Plain(Stateful):
    @once_per_batch
    def output(self, run):
        return torch.tensor(1)


class InEval(Plain):
    def output_in_eval(self, run):
        return self.output(run) + 10


class InTrain(Plain):
    def output_in_train(self, run):
        return self.output(run) + 100


class InBoth(InEval, InTrain):
    pass


@pytest.mark.parametrize(
    ("kind", "expected"),
    [(Plain, [1, 1, 1]), (InEval, [11, 11, 1]), (InTrain, [101, 1, 1]), (InBoth, [101, 11, 1])],
)
def test_each_context_falls_back_on_the_next(kind, expected):
    part = kind()
    assert [part.output(run_of(part, context)) for context in Context] == expected
