import pytest
import torch

from monkeyrun.autodiff import IndexedSlices, flatten_nested_indexed_slices
from monkeyrun.autodiff import aggregate_indexed_slices_gradients as aggregate


def slices(values, indices, dense_shape=(3, 1)):
    return IndexedSlices(torch.tensor(values)[:, None], torch.tensor(indices), dense_shape)


def test_repeated_rows_are_summed():
    gradient = slices([1.0, 2.0, 4.0], [2, 0, 2])
    assert gradient.to_dense().tolist() == [[2], [0], [5]]
    unique = gradient.coalesce()
    assert (unique.indices.tolist(), unique.values.tolist()) == ([0, 2], [[2], [5]])
    empty = IndexedSlices(torch.zeros(0, 2), torch.zeros(0, dtype=torch.long), (1, 2))
    assert empty.to_dense().tolist() == [[0, 0]]
    with pytest.raises(ValueError, match="dense_shape"):
        slices([1.0], [0], None).to_dense()


def test_aggregating_none_or_one():
    gradient = slices([1.0], [0])
    assert aggregate([]) is None
    assert aggregate([None, None]) is None
    assert aggregate([gradient]) is gradient


def test_sparse_gradients_are_concatenated():
    total = aggregate([slices([1.0, 2.0], [2, 0]), None, slices([4.0], [2], (9, 1))])
    assert (total.indices.tolist(), total.values.tolist()) == ([2, 0, 2], [[1], [2], [4]])
    assert total.dense_shape == (3, 1)


def test_a_dense_member_makes_the_sum_dense():
    dense = torch.ones(3, 1)
    assert aggregate([dense, slices([1.0, 2.0], [2, 2]), None]).tolist() == [[1], [1], [4]]
    assert dense.tolist() == [[1], [1], [1]]


def test_nested_slices_are_flattened():
    inner = slices([1.0, 2.0], [2, 0], (10, 1))
    middle = IndexedSlices(inner, torch.tensor([1, 3, 0]), (4, 1))
    flat = flatten_nested_indexed_slices(IndexedSlices(middle, torch.tensor([7, 8, 9, 5]), (1, 1)))
    assert (flat.indices.tolist(), flat.dense_shape) == ([7, 8], (10, 1))
    assert flat.values is inner.values
    assert flatten_nested_indexed_slices(inner) is inner
