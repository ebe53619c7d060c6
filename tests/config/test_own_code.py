"""Users' own classes and functions in an INI file."""

import sys
from pathlib import Path

import pytest

from tests import toy

SOURCE = """\
import errno
import numpy as np
from monkeyrun import decoders, encoders
from monkeyrun.graph import Part

def broken(size):
    return {}[size]

def no_room():
    raise OSError(errno.ENOSPC, "No space left on device")

def encoder(vocabulary, data_id, embedding_size, rnn_size, dropout_keep_prob) -> Part:
    return encoders.SentenceEncoder(
        vocabulary=vocabulary, data_id=data_id, embedding_size=embedding_size, rnn_size=rnn_size
    )

def table():
    return np.ones(3)

def score(weights: np.ndarray, optimizer):
    return lambda outputs, references: weights.sum()

class NotANumber(decoders.SequenceLabeler):
    def loss(self, run):
        loss = super().loss(run)
        return loss._replace(total=loss.total + float("nan"))
"""


@pytest.fixture(params=["mine", "model", "util.mine"])
def module(request, train):
    """The name of a module of the user's, which may start like one of monkeyrun's."""
    path = Path(request.param.replace(".", "/") + ".py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(SOURCE)
    sys.path_importer_cache.pop("", None)
    yield request.param
    for name in (request.param, request.param.partition(".")[0]):
        sys.modules.pop(name, None)


def test_own_sections_train_and_evaluate(train, command, module):
    more = f"[table]\nclass={module}.table\n"
    more += f"[score]\nclass={module}.score\nweights=<table>\noptimizer='any'\n"
    settings = [f"encoder.class={module}.encoder", "encoder.dropout_keep_prob=0.9", "max_steps=1"]
    train(*settings, "evaluation=[('target', <score>)]", more=more)
    assert " 3" in command("eval", "out", "--trust-code").out


def test_an_error_in_own_code_names_the_section_and_the_line(train, module):
    more = f"[own]\nclass={module}.broken\nsize=3\n"
    err = train("runner.postprocess=<own>", more=more, status=2).err
    assert "[own] KeyError: 3" in err and f"{module.rpartition('.')[2]}.py:7" in err


def test_a_full_disk_is_not_the_section_s_fault(train, module):
    train("runner.postprocess=<own>", more=f"[own]\nclass={module}.no_room\n", status=1)


def test_a_loss_that_is_not_finite_stops_the_run_whatever_its_gradient(train, module):
    settings = [f"tagger.class={module}.NotANumber", "trainer.decoders=[<decoder>, <tagger>]"]
    err = train(*settings, more=toy.TAGGER, status=1).err
    assert "step 1" in err and "tagger" in err
    assert not list(Path("out").rglob("*.safetensors"))
