import numpy as np
import pytest
import torch
import torch.nn.functional as F

from monkeyrun.attention import Attention, CoverageAttention
from monkeyrun.decoders import Decoder, SequenceLabeler, SequenceRegressor
from monkeyrun.decoders.sequence_labeler import EmbeddingsLabeler
from monkeyrun.encoders.numpy_stateful_filler import StatefulFiller
from monkeyrun.errors import UserError
from monkeyrun.graph import Context
from monkeyrun.model.sequence import EmbeddedSequence
from monkeyrun.nn import RNNSpec
from monkeyrun.testing import check_part
from monkeyrun.vocabulary import UNK
from tests.decoders.cases import CASES
from tests.model import harness
from tests.model.harness import EXAMPLES, TAGS, WORDS, frames, run_of, vector


@pytest.mark.parametrize("name", CASES)
def test_formula(name, tmp_path):
    harness.assert_formula(CASES[name], tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_rules(name):
    harness.assert_rules(CASES[name].build())


@pytest.mark.parametrize("name", CASES)
def test_bf16(name):
    harness.assert_bf16_is_near_float32(CASES[name].build())


@pytest.mark.parametrize("name", [name for name in CASES if "language model" not in name])
def test_learns(name):
    head = CASES[name].build()
    if name == "ctc":  # frames without context have a local optimum in which they are all blank
        head.output.bias.detach()[-1] = -3
    harness.assert_learns(head, steps=300)


def decoder_with(**keys):
    return Decoder([vector()], TAGS, "target", 5, **{"embedding_size": 3} | keys)


@pytest.mark.parametrize("attention", [Attention, CoverageAttention])
@pytest.mark.parametrize(
    "spec",
    [
        RNNSpec(5, "lstm", num_layers=2, num_proj=3, dropout=0.2),
        RNNSpec(4, "gru", layer_norm=True, zoneout=0.2, recurrent_dropout=0.2),
        RNNSpec(4, "gru_reset_before", num_layers=2),
        RNNSpec(3, "rnn_tanh", input_mode="skip_input"),
    ],
    ids=lambda spec: spec.rnn_mode,
)
def test_rules_with_every_option_of_a_cell(spec, attention):
    attentions = [attention(frames()), Attention(frames("other"))]
    keys = {"attention_on_input": True, "conditional_gru": spec.rnn_mode.startswith("gru")}
    check_part(decoder_with(rnn_cell=spec, attentions=attentions, **keys), EXAMPLES)


def test_rules_with_every_option_of_the_softmax():
    keys = {"suppress_unk": True, "sampled_softmax": 3, "sparse_gradients": True}
    check_part(decoder_with(drop_state=False, dropout=0.2, **keys), EXAMPLES)
    harness.assert_bf16_is_near_float32(decoder_with(**keys))


def test_only_training_smooths_the_labels():
    decoder = decoder_with(label_smoothing=0.2)
    for context, smoothing in ((Context.TRAIN, 0.2), (Context.EVAL, 0.0)):
        run = run_of(decoder, context)
        logits, targets = decoder.train_logits(run).transpose(1, 2), decoder.targets(run).indices
        expected = F.cross_entropy(
            logits, torch.from_numpy(targets), ignore_index=0, label_smoothing=smoothing
        )
        total, size, _ = decoder.loss(run)
        assert size == 12
        torch.testing.assert_close(total / size, expected)


def test_unk_is_barred_from_the_output_but_not_from_the_references():
    decoder = decoder_with(suppress_unk=True)
    decoder.output.bias.detach()[UNK] = 20
    run = run_of(decoder, examples=EXAMPLES | {"target": [["unheard"]] * 4})
    assert all(UNK not in row for row in decoder.predict([(decoder, run)]))
    assert decoder.train_xents(run)[:, 0].max() < 1e-3
    assert decoder.greedy([(decoder, run)]).reference_xents.max() < 100


def test_a_reference_at_the_limit_loses_its_end():
    decoder = decoder_with()
    run = run_of(decoder, examples=EXAMPLES | {"target": [["x"] * n for n in (0, 4, 5, 6)]})
    assert decoder.targets(run).indices.tolist() == [
        [2, 0, 0, 0, 0], [4, 4, 4, 4, 2], [4] * 5, [4] * 5
    ]  # fmt: skip


@pytest.mark.parametrize(
    "wrap", [float, lambda n: [n], lambda n: [str(n)], lambda n: np.array([n, 9])]
)
def test_an_exact_regressor_has_no_loss(wrap):
    regressor = SequenceRegressor([StatefulFiller(1, "x")], "y")
    regressor.output.weight.detach().fill_(1)

    def loss(targets):
        examples = {"x": [[1.0], [2.0], [3.0]], "y": list(map(wrap, targets))}
        return regressor.loss(run_of(regressor, examples=examples))[:2]

    assert loss([1, 2, 3]) == (0, 3)
    assert loss([1, 2, 5]) == (4, 3)


def test_labels_must_match_the_words_even_beyond_a_limit():
    labeler = SequenceLabeler([EmbeddedSequence(WORDS, "words", 3, max_length=2)], TAGS, "tags")
    examples = {"words": [list("abc")], "tags": [list("xyz")]}
    assert labeler.loss(run_of(labeler, examples=examples)).size == 2
    with pytest.raises(UserError, match="tags has 2 tokens, but words has 3"):
        labeler.loss(run_of(labeler, examples=examples | {"tags": [list("xy")]}))


@pytest.mark.parametrize("trains", [True, False])
def test_train_embeddings(trains):
    lender = EmbeddedSequence(TAGS, "tags", 3)
    labeler = EmbeddingsLabeler([frames()], lender, "tags", train_embeddings=trains)
    labeler.loss(run_of(labeler, Context.TRAIN)).total.backward()
    assert (lender.tables[0].weight.grad is not None) == trains


@pytest.mark.parametrize(
    ("labels", "starts", "warns"),
    [("tags", (0, 0), 0), ("words", (0, 0), 1), ("words", (1, 1), 1), ("words", (1, 0), 0)],
)
def test_a_labeler_that_reads_its_answers_is_warned_of(labels, starts, warns, caplog):
    words = EmbeddedSequence(WORDS, "words", 3, add_start_symbol=starts[0])
    SequenceLabeler([words], WORDS, labels, add_start_symbol=starts[1])
    assert caplog.text.count("reads its own answers") == warns
