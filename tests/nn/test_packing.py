import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from monkeyrun.nn.packing import Packing


def test_the_layout_is_that_of_a_packed_sequence():
    lengths, padded = torch.tensor([2, 5, 1, 4]), torch.arange(24).view(4, 6)
    expected = pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
    assert torch.equal(Packing(lengths, "cpu").pack(padded), expected.data)


@pytest.mark.parametrize("lengths", [[2, 0, 3], [0, 0, 0], [4, 4, 4]])
def test_unpacking_undoes_packing_and_zeroes_the_padding(lengths):
    packing = Packing(torch.tensor(lengths), "cpu")
    padded = torch.randn(3, 4, 2, dtype=torch.float64, requires_grad=True)

    def round_trip(x):
        return packing.unpack(packing.pack(x), 4)

    real = torch.arange(4) < packing.lengths[:, None]
    assert torch.equal(round_trip(padded), padded * real[..., None])
    assert torch.autograd.gradcheck(round_trip, padded)


def test_a_tensor_that_does_not_fit_raises():
    packing = Packing(torch.tensor([2, 3]), "cpu")
    with pytest.raises(ValueError, match="does not fit into 2"):
        packing.pack(torch.zeros(2, 2))
    with pytest.raises(ValueError, match=r"expected \(5"):
        packing.unpack(torch.zeros(4), 3)
