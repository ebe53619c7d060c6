import numpy as np
import pytest
import torch

from monkeyrun.decoders import Classifier
from monkeyrun.encoders import CNNEncoder, RecurrentEncoder, SequenceCNNEncoder
from monkeyrun.encoders.pooling import SequenceAveragePooling
from monkeyrun.graph import Context, Model
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.model.stateful import Stateful
from monkeyrun.vocabulary import UNK, Vocabulary
from tests.encoders.cases import CASES
from tests.model import harness
from tests.model.harness import TAGS, WORDS, frames, named, run_of


@pytest.mark.parametrize("name", CASES)
def test_formula(name, tmp_path):
    harness.assert_formula(CASES[name], tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_rules(name):
    harness.assert_rules(CASES[name].build())


@pytest.mark.parametrize("name", CASES)
def test_bf16(name):
    harness.assert_bf16_is_near_float32(CASES[name].build())


@pytest.mark.parametrize(
    "name", [n for n in CASES if "pooling" not in n and n != "temporal filler"]
)
def test_learns_under_a_fixed_head(name):
    part = CASES[name].build()
    encoder = part if isinstance(part, Stateful) else SequenceAveragePooling(part)
    head = named("head", Classifier([encoder], TAGS, "tags", [], dropout=0))
    with torch.no_grad():
        head.output.weight.zero_()[4] = (-1) ** torch.arange(encoder.output_size)
        head.output.bias.fill_(-20)[4:6] = 0
    harness.assert_learns(head, lambda name: not name.startswith("head"))


@pytest.mark.parametrize("cell", ["GRU", "NematusGRU", "LSTM"])
def test_an_empty_sequence_keeps_the_initial_state(cell):
    encoder = RecurrentEncoder(frames(), [(2, "bidirectional", cell)], True, False, False)
    run = run_of(harness.shaken(encoder), examples={"frames": [np.ones((0, 4)), np.ones((2, 4))]})
    assert encoder.output(run).ne(0).tolist() == [[False] * 4, [True] * 4]


def test_strides_and_same_padding_take_effect():
    image = np.arange(1.0, 26).reshape(5, 5, 1) * 255

    def states(block):
        encoder = CNNEncoder("image", [block], 5, 5, 1)
        for parameter in encoder.parameters():
            parameter.detach().fill_(1)
        run = run_of(encoder, examples={"image": [image]})
        assert encoder.spatial_mask(run).shape == (1, 3, 3)
        return encoder.spatial_states(run)[0, -1, :, 0].tolist()

    assert states(("M", 2, 2, "same")) == [22, 24, 25]
    assert states(("A", 2, 2, "same")) == [21.5, 23.5, 25]
    assert states(("C", 2, 2, "same", 1)) == [44, 48, 26]


def test_reuse_shares_a_sequence_cnns_embeddings():
    first = named("first", SequenceCNNEncoder(WORDS, "words", 4, [(2, 3)]))
    second = named("second", SequenceCNNEncoder(WORDS, "words", 4, [(2, 3)]), reuse=first)
    model = Model([first, second])
    outputs = [part.output(run_of(part, model=model)) for part in (first, second)]
    assert torch.equal(*outputs)
    assert all(key.startswith("first") for key in model.tensors())


def test_only_training_forgets_words_that_were_seen_once():
    sequence = EmbeddedSequence(Vocabulary("ab", {"a": 1, "b": 2}, 1.0), "words", 3)
    table = sequence.tables[0].weight
    for context, rows in ((Context.TRAIN, [UNK, 5]), (Context.EVAL, [4, 5])):
        run = run_of(sequence, context, {"words": [["a", "b"]]})
        assert torch.equal(sequence.temporal_states(run)[0], table[rows])


def test_batch_norm_trains_on_a_single_cell():
    encoder = CNNEncoder("image", [("C", 2, 1, "valid", 3)], 2, 2, 1, batch_normalize=True)
    examples = {"image": [np.full((2, 2, 1), 200)]}
    training, evaluation = (encoder.output(run_of(encoder, c, examples)) for c in list(Context)[:2])
    assert torch.equal(training, evaluation)
