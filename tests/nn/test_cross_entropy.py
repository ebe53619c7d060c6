import pytest
import torch
from torch.nn import functional

from monkeyrun.nn.cross_entropy import linear_cross_entropy
from tests.nn.cases import assert_all_close, scattered, with_gradients


def expected_losses(hidden, weight, bias, targets, smoothing=0.0):
    logits = functional.linear(hidden, weight, bias).double()
    return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(("tokens", "classes"), [(0, 5), (3, 1), (7, 16), (50, 1003)])
def test_matches_torch(kernels, threads, tokens, classes, smoothing):
    threads(2)
    leaves = [scattered(*s).requires_grad_() for s in [(tokens, 24), (classes, 24), (classes,)]]
    targets = torch.randint(classes, (tokens, 2))[:, 0]
    losses = linear_cross_entropy(*leaves, targets, smoothing)
    expected = with_gradients([expected_losses(*leaves, targets, smoothing)], leaves)
    assert losses.dtype == torch.float32
    for _ in range(2):
        assert_all_close(with_gradients([losses], leaves, retain_graph=True), expected)


@pytest.mark.parametrize("ban", [-1e9, -torch.inf])
def test_a_banned_class_takes_no_probability(kernels, ban):
    bias = torch.tensor([0, 0, ban, 0], requires_grad=True)
    losses = linear_cross_entropy(torch.zeros(1, 2), torch.ones(4, 2), bias, torch.tensor([1]))
    losses.backward()
    assert_all_close(
        [losses.exp(), bias.grad], [torch.tensor([3]), torch.tensor([1, -2, 0, 1]) / 3]
    )


def test_nan_reaches_the_loss(kernels):
    bias = torch.tensor([0, 0, torch.nan])
    assert linear_cross_entropy(torch.ones(1, 2), torch.ones(3, 2), bias, torch.tensor([0])).isnan()


def test_second_derivatives():
    leaves = [torch.randn(s, requires_grad=True) for s in [(4, 3), (5, 3)]]
    targets = torch.randint(5, (4,))

    def second(function):
        first = with_gradients([function(*leaves, None, targets)], leaves, create_graph=True)
        return with_gradients(first, leaves)

    assert_all_close(second(linear_cross_entropy), second(expected_losses))


@pytest.mark.parametrize("targets", [[0, 5], [-1, 0], [0], [0.0, 1.0]])
def test_wrong_targets_raise(targets):
    with pytest.raises(ValueError, match="targets must be"):
        linear_cross_entropy(torch.ones(2, 3), torch.ones(5, 3), None, torch.tensor(targets))
