import pytest
import torch
from torch import nn

from monkeyrun.autodiff import GradientTape
from monkeyrun.nn import FusedRNN


def finite_differences(f, x, step=1e-6):
    """The derivatives (*f(x), *x)."""
    steps = torch.eye(x.numel(), dtype=x.dtype).view(-1, *x.shape) * step
    columns = torch.stack([(f(x + s) - f(x - s)).detach() / (2 * step) for s in steps], -1)
    return columns.view(*columns.shape[:-1], *x.shape)


def taped(f, x, **options):
    with GradientTape(**options) as tape:
        tape.watch(x)
        return tape, f(x)


class NumpySquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return torch.from_numpy(2 * grad.numpy() * ctx.saved_tensors[0].detach().numpy())


@pytest.mark.parametrize(
    "options", [{}, {"parallel_iterations": 4}, {"experimental_use_pfor": False}]
)
@pytest.mark.parametrize("square", [torch.square, NumpySquare.apply])
def test_jacobians_match_finite_differences(options, square):
    x, w = torch.randn(3, 2, 2).double(), torch.randn(2, 5).double()

    def f(x):
        return square(torch.tanh(x @ w))

    expected = finite_differences(f, x)
    tape, y = taped(f, x, persistent=True)
    torch.testing.assert_close(tape.jacobian(y, {"x": x}, **options), {"x": expected})
    rows = torch.stack([expected[row, :, :, row] for row in range(3)])
    torch.testing.assert_close(tape.batch_jacobian(y, x, **options), rows)


def test_unconnected_scalar_and_empty_jacobians():
    x, unused = torch.ones(2, 3), torch.ones(2, 4)
    tape, (y, total, empty) = taped(lambda x: (x * 2, x.sum(), x[:0]), x, persistent=True)
    assert tape.jacobian(y, unused) is None
    assert torch.equal(tape.jacobian(y, unused, "zero"), torch.zeros(2, 3, 2, 4))
    assert torch.equal(tape.batch_jacobian(y, unused), torch.zeros(2, 3, 4))
    assert torch.equal(tape.jacobian(total, x), torch.ones(2, 3))
    assert tape.jacobian(empty, x).shape == (0, 3, 2, 3)


@pytest.mark.parametrize(("target", "source"), [((2,), (2, 3)), ((2, 3), (2,)), ((2, 3), (3, 3))])
def test_batch_jacobian_checks_shapes(target, source):
    tape, _ = taped(torch.sin, torch.ones(1))
    with pytest.raises(ValueError, match="two axes"):
        tape.batch_jacobian(torch.ones(target), torch.ones(source))


@pytest.mark.parametrize("method", ["jacobian", "batch_jacobian"])
def test_a_plain_tape_gives_one_vectorised_jacobian(method):
    x = torch.tensor([[3.0]])
    tape, y = taped(torch.square, x)
    with pytest.raises(RuntimeError, match="experimental_use_pfor"):
        getattr(tape, method)(y, x, experimental_use_pfor=False)
    assert getattr(tape, method)(y, x).item() == 6
    with pytest.raises(RuntimeError, match="spent"):
        getattr(tape, method)(y, x)


def test_a_hessian_is_a_jacobian_of_a_jacobian():
    x = torch.tensor([2.0, 3.0])
    with GradientTape() as outer:
        outer.watch(x)
        inner, y = taped(lambda x: x[0] ** 2 * x[1], x)
        first = inner.jacobian(y, x)
    assert outer.jacobian(first, x).tolist() == [[6, 4], [4, 0]]


def test_the_jacobian_by_a_sparse_embedding_is_dense():
    table = nn.Embedding(3, 1, sparse=True)
    with GradientTape() as tape:
        y = table(torch.tensor([2, 0]))
    assert tape.jacobian(y, table.weight).view(2, 3).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("mode", ["lstm", "gru", "gru_reset_before"])
def test_first_and_second_order_through_the_fused_rnn(mode):
    rnn, x, lengths = FusedRNN(2, 3, mode), torch.randn(2, 3, 2), torch.tensor([2, 3])

    def gradient(x):
        tape, loss = taped(lambda x: rnn(x, lengths)[0].square().sum(), x)
        return tape.gradient(loss, x)

    tape, outputs = taped(lambda x: rnn(x, lengths)[0], x)
    jacobian = tape.jacobian(outputs, x)
    tape, first = taped(gradient, x)
    hessian = tape.jacobian(first, x)
    rnn.double()
    for found, f in [(jacobian, lambda x: rnn(x, lengths)[0]), (hessian, gradient)]:
        expected = finite_differences(f, x.double()).float()
        assert expected.abs().max() > 1e-2
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
