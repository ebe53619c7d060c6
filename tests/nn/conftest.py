import os

import pytest
import torch

from monkeyrun.nn.native import library, recipe

FORCED = os.environ.get(library.VARIABLE)
BUILT = [name for name in library.runnable() if name in recipe.instruction_sets()]


@pytest.fixture
def use_kernels(monkeypatch):
    def use(name):
        monkeypatch.setenv(library.VARIABLE, name)
        library.load.cache_clear()

    yield use
    library.load.cache_clear()


@pytest.fixture(params=[FORCED] if FORCED else BUILT)
def kernels(request, use_kernels):
    """Runs a test on each instruction set of this machine, or on the library that is forced."""
    use_kernels(request.param)
    assert library.load()


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
