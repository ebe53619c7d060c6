import pytest
import torch

from monkeyrun.nn.dropout import draw_mask, dropout


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.97])
def test_drops_at_the_rate_and_keeps_the_mean(kernels, rate):
    x = torch.ones(501, 403, requires_grad=True)
    y = dropout(x, rate, training=True)
    y.sum().backward()
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert float((y == 0).float().mean()) == pytest.approx(rate, abs=0.004)
    assert torch.equal(x.grad, y)
    assert dropout(x, rate, training=False) is x


def test_neighbours_in_place_and_in_seed_are_uncorrelated(kernels):
    size = 100_000
    masks = [draw_mask((size + 512,), 0.5, torch.ones(()), seed) for seed in (0, 1, 2**32, 2**40)]
    shifted = [mask[shift : size + shift] for mask in masks for shift in (0, 1, 8, 512)]
    assert (torch.stack(shifted).corrcoef() - torch.eye(16)).abs().max() < 0.015


def test_a_mask_depends_on_the_global_seed_alone(kernels, use_kernels, threads):
    def mask(seed):
        torch.manual_seed(seed)
        return dropout(torch.ones(100_003), 0.3, training=True)

    expected = mask(1)
    threads(3)
    assert not torch.equal(mask(2), expected)
    assert torch.equal(mask(1), expected)
    use_kernels("baseline")
    assert torch.equal(mask(1), expected)
