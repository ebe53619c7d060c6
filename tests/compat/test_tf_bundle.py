import random
import tracemalloc

import numpy as np
import pytest

from monkeyrun.compat.tf_bundle import Bundle
from monkeyrun.errors import UserError
from tests.model.tensorflow import write_checkpoint

SHAPES = [(), (3,), (2, 3), (1, 2, 2, 3), (0, 4)] * 3
VARIABLES = {
    f"part/variable_{i}": np.asarray(np.random.default_rng(i).normal(size=shape), np.float32)
    for i, shape in enumerate(SHAPES)
}


def read_all(prefix):
    bundle = Bundle(prefix)
    return {name: bundle.read(name).numpy() for name in bundle.names}


def damaged(data, generator):
    at, count = generator.randrange(len(data)), generator.choice([1, 1, 4, 12])
    return generator.choice(
        [
            data[:at],
            data[:at] + data[at + count :],
            data[:at] + generator.randbytes(count) + data[at:],
            data[:at] + generator.randbytes(count) + data[at + count :],
            data[:at] + b"\xff" * count + data[at + count :],
        ]
    )


@pytest.mark.parametrize("shards", [1, 3])
def test_reads_float_variables_from_all_shards(tmp_path, shards):
    write_checkpoint(tmp_path / "v", VARIABLES | {"global_step": np.array(7)}, shards)
    np.testing.assert_equal(read_all(tmp_path / "v"), VARIABLES)


def test_a_missing_shard_is_named(tmp_path):
    write_checkpoint(tmp_path / "v", VARIABLES, 2)
    (tmp_path / "v.data-00001-of-00002").unlink()
    with pytest.raises(UserError, match=r"v\.data-00001-of-00002: cannot read"):
        read_all(tmp_path / "v")


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_a_damaged_file_is_refused_or_read_right(tmp_path, suffix):
    write_checkpoint(tmp_path / "v", VARIABLES)
    path, generator, refusals = tmp_path / f"v.{suffix}", random.Random(0), 0
    intact = path.read_bytes()
    for _ in range(400):
        path.write_bytes(damaged(intact, generator))
        try:
            np.testing.assert_equal(read_all(tmp_path / "v"), VARIABLES)
        except UserError as error:
            refusals += path.name in str(error)
    assert refusals > 350


def test_nonsense_with_right_checksums_neither_crashes_nor_allocates(tmp_path):
    generator, refusals = random.Random(0), 0
    tracemalloc.start()
    try:
        for _ in range(300):
            write_checkpoint(
                tmp_path / "v",
                VARIABLES,
                tamper=lambda b: damaged(b, generator) if generator.random() < 0.4 else b,
            )
            try:
                read_all(tmp_path / "v")
            except UserError:
                refusals += 1
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert refusals > 100
