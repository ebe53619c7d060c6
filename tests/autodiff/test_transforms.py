import pytest
import torch
from torch import nn

from monkeyrun.autodiff import (
    GradientTape,
    gradients_function,
    implicit_grad,
    implicit_val_and_grad,
    make_vjp,
    val_and_grad_function,
)


def f(x, y):
    return x * x * y


@pytest.mark.parametrize(
    ("params", "expected"),
    [(None, [30, 9]), ([1], [9]), ([1, 0], [9, 30]), (["y"], [9]), (["x", "y"], [30, 9])],
)
def test_params_choose_the_arguments(params, expected):
    assert gradients_function(f, params)(3.0, 5.0) == expected
    assert val_and_grad_function(f, params)(torch.tensor(3.0), 5.0) == (45, expected)
    assert make_vjp(f, params)(3.0, 5.0)[1]() == expected


@pytest.mark.parametrize("params", [[0, "y"], ["z"], [2]])
def test_bad_params(params):
    with pytest.raises(ValueError, match=r"params|no argument"):
        gradients_function(f, params)(3.0, 5.0)


def test_keywords():
    assert gradients_function(f)(3.0, 5.0, dy=2.0) == [60, 18]
    for transform in (gradients_function, val_and_grad_function):
        with pytest.raises(ValueError, match="dy is the only"):
            transform(f)(3.0, y=5.0)
    with pytest.raises(AssertionError, match="no keyword"):
        make_vjp(f)(3.0, y=5.0)


@pytest.mark.parametrize("x", [torch.tensor(3.0), nn.Parameter(torch.tensor(3.0))])
def test_a_tensor_passed_twice_gets_partial_derivatives(x):
    required = x.requires_grad
    value, gradients = val_and_grad_function(f)(x, x)
    assert (value, gradients) == (27, [18, 9])
    assert (x.requires_grad, x.grad, value.requires_grad) == (required, None, False)


def test_transforms_compose_with_each_other_and_with_tapes():
    first = gradients_function(lambda x: x**4)
    assert gradients_function(gradients_function(first))(2.0) == [48]
    w = nn.Parameter(torch.tensor(2.0))
    with GradientTape() as tape:
        (slope,) = first(w)
    assert tape.gradient(slope, w) == 48


def test_a_vjp_can_be_called_again_only_if_persistent():
    x = torch.tensor([1.0, 2.0])
    value, vjp = make_vjp(torch.square)(x)
    assert value.tolist() == [1, 4]
    assert vjp()[0].tolist() == [2, 4]
    assert vjp(torch.tensor([0.0, 10.0]))[0].tolist() == [0, 40]
    _, vjp = make_vjp(torch.square, persistent=False)(x)
    vjp()
    with pytest.raises(RuntimeError, match="spent"):
        vjp()


@pytest.mark.parametrize(
    "transform",
    [gradients_function, val_and_grad_function, make_vjp, implicit_grad, implicit_val_and_grad],
)
def test_returning_none_is_an_error(transform):
    with pytest.raises(ValueError, match="returned None"):
        transform(lambda x: None)(1.0)


def test_implicit_gradients_are_those_of_the_variables_used():
    a, b, blocked = (nn.Parameter(torch.tensor(value)) for value in (2.0, 3.0, 1.0))
    frozen = nn.Parameter(torch.tensor(1.0), requires_grad=False)

    def loss(x, scale=1):
        return torch.stack([a, b]).prod() * x * scale * blocked.detach() * frozen

    value, pairs = implicit_val_and_grad(loss)(5.0, scale=2)
    assert value == 60
    assert [(g, id(v)) for g, v in pairs] == [(30, id(a)), (20, id(b)), (None, id(blocked))]
    assert [gradient for gradient, _ in implicit_grad(loss)(1.0)] == [3, 2, None]
    with pytest.raises(ValueError, match="no trainable variable"):
        implicit_grad(lambda: frozen * 2)()
