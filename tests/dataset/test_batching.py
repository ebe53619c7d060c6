import random

import numpy as np
import pytest

from monkeyrun.dataset import BatchingScheme, load
from monkeyrun.errors import UserError
from tests.readers.saved import save

LENGTHS = random.Random(0).choices(range(20), k=203)
SCHEMES = [
    {"batch_size": 1},
    {"batch_size": 16},
    {"batch_size": 16, "sort_by_length": True},
    {"batch_size": 8, "bucket_span": 5},
    {"batch_tokens": 60},
    {"batch_tokens": 10},
    {"batch_tokens": 60, "bucket_span": 4, "sort_by_length": True},
    {"bucket_boundaries": [3, 10], "bucket_batch_sizes": [12, 6, 3]},
]


def make(folder, lengths=LENGTHS, **options):
    text = save(folder, "".join(f"{n} " * length + "\n" for n, length in enumerate(lengths)))
    return load("data", ["s"], [text], **options)


def positions(batches):
    return [batch.positions.tolist() for batch in batches]


def obeys(scheme, lengths):
    if scheme.bucket_span and len({length // scheme.bucket_span for length in lengths}) > 1:
        return False
    if scheme.batch_tokens:
        return len(lengths) == 1 or max(lengths) * len(lengths) <= scheme.batch_tokens
    if scheme.batch_size:
        return len(lengths) <= scheme.batch_size
    (bucket,) = {sum(length > edge for edge in scheme.bucket_boundaries) for length in lengths}
    return len(lengths) <= scheme.bucket_batch_sizes[bucket]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("buffer_size", [None, 1, 29, 1000])
@pytest.mark.parametrize("options", SCHEMES)
def test_every_example_comes_once_and_an_epoch_can_be_resumed(
    tmp_path, options, buffer_size, shuffled
):
    scheme = BatchingScheme(**options)
    data = make(tmp_path, buffer_size=buffer_size, shuffled=shuffled)
    epoch = list(data.training_batches(scheme, 5, 2))
    for batches in (epoch, list(data.inference_batches(scheme, ["s"]))):
        assert sorted(np.concatenate(positions(batches))) == list(range(len(LENGTHS)))
        for batch in batches:
            assert batch["s"] == [[str(n)] * LENGTHS[n] for n in batch.positions]
            assert obeys(scheme, [LENGTHS[n] for n in batch.positions])
    again = make(tmp_path, buffer_size=buffer_size, shuffled=shuffled)
    assert positions(again.training_batches(scheme, 5, 2, skip=7)) == positions(epoch[7:])
    assert data.batch_count(scheme, 5, 2) == (None if buffer_size else len(epoch))


@pytest.mark.parametrize("buffer_size", [None, 40])
def test_only_shuffling_depends_on_seed_and_epoch(tmp_path, buffer_size):
    for shuffled, orders in [(False, 1), (True, 3)]:
        data = make(
            tmp_path, buffer_size=buffer_size, shuffled=shuffled, batching=BatchingScheme(7)
        )
        epochs = [positions(data.training_batches(None, *key)) for key in [(1, 1), (1, 2), (2, 1)]]
        assert len(set(map(str, epochs))) == orders
        assert list(map(len, epochs[0])) == [7] * 29


@pytest.mark.parametrize("buffer_size", [None, 3])
def test_buckets_come_as_they_fill_and_then_the_leftovers(tmp_path, buffer_size):
    data = make(tmp_path, [9, 2, 3, 1, 2, 3, 5], buffer_size=buffer_size)
    options = {"bucket_boundaries": [2, 5], "bucket_batch_sizes": [2, 2, 2]}
    kept, dropped = BatchingScheme(**options), BatchingScheme(drop_remainder=True, **options)
    assert positions(data.training_batches(kept, 0, 0)) == [[1, 3], [2, 5], [4], [6], [0]]
    assert positions(data.training_batches(dropped, 0, 0)) == [[1, 3], [2, 5]]
    assert sum(map(len, data.inference_batches(dropped, ["s"]))) == 7


@pytest.mark.parametrize("buffer_size", [None, 3])
def test_dropping_everything_is_an_error(tmp_path, buffer_size):
    data = make(tmp_path, [1, 2], buffer_size=buffer_size)
    with pytest.raises(UserError, match="does not fill one batch"):
        data.training_batches(BatchingScheme(3, drop_remainder=True), 0, 0)


def test_ignored_series_do_not_count_towards_length(tmp_path):
    data = load("data", ["s", "long"], [save(tmp_path, "a\nb\n"), (lambda s: s * 9, "s")])
    assert data.batch_count(BatchingScheme(batch_tokens=9)) == 2
    assert data.batch_count(BatchingScheme(batch_tokens=9, ignore_series=["long"])) == 1


def test_sorting_saves_padding_without_always_dropping_the_longest(tmp_path):
    data, scheme = make(tmp_path), BatchingScheme(10, drop_remainder=True, sort_by_length=True)
    lengths = np.array(LENGTHS)[positions(data.training_batches(scheme, 0, 0))]
    assert lengths.max(1).sum() * 10 < 1.1 * lengths.sum()
    assert lengths.max(1).tolist() != sorted(lengths.max(1))
    assert (lengths == 19).sum() > LENGTHS.count(19) - 3
    inferred = np.concatenate(positions(data.inference_batches(scheme, ["s"])))
    assert [LENGTHS[n] for n in inferred] == sorted(LENGTHS, reverse=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 0},
        {"batch_size": 1, "batch_tokens": 1},
        {"batch_size": 1, "bucket_batch_sizes": [1]},
        {"bucket_boundaries": [1]},
        {"bucket_boundaries": [2, 1], "bucket_batch_sizes": [1, 1, 1]},
        {"bucket_boundaries": [1], "bucket_batch_sizes": [1, 0]},
    ],
)
def test_bad_schemes(options):
    with pytest.raises(UserError):
        BatchingScheme(**options)
