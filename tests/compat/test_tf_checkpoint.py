"""Older layouts, sharing and misfits. Each part's own tests load its current layout."""

import numpy as np
import pytest
import torch

from monkeyrun.attention.scaled_dot_product import MultiHeadAttention
from monkeyrun.compat.tf_checkpoint import convert
from monkeyrun.decoders import Decoder, SequenceLabeler
from monkeyrun.encoders import RecurrentEncoder, SentenceEncoder
from monkeyrun.errors import UserError
from monkeyrun.graph import Model
from tests.decoders import cases as decoders
from tests.encoders import cases as encoders
from tests.model.harness import TAGS, WORDS, Case, assert_formula, frames, named
from tests.model.tensorflow import Variables, write_checkpoint

LAYERS = [(2, "bidirectional", "LSTM"), (4, "backward", "GRU")]


def old_encoder(layers, scope, residual=False, final=False):
    return Case(
        lambda: RecurrentEncoder(frames(), layers, residual, include_final_layer_norm=final),
        lambda v, x: encoders.recurrent(v, x["frames"], layers, final=False, scope=scope),
    )


def old_labeler(with_input=True):
    def make():
        encoder = named("encoder", SentenceEncoder(WORDS, "words", 4, 3))
        return SequenceLabeler([encoder, encoder.input_sequence][: 1 + with_input], TAGS, "tags")

    def formula(v, x):
        embedded = encoders.embed(v.root / "encoder_input", x)
        states = encoders.recurrent(v.root / "encoder", embedded, [(3, "bidirectional", "GRU")])
        logits = states["temporal_states"] @ v("state_to_word_W", 6, 7) + v("state_to_word_b", 7)
        return {"logits": logits + embedded @ v("emb_to_word_W", 4, 7)}

    return Case(make, formula)


def old_transformer(**keys):
    return decoders.transformer("serial", 1, saved="flat", **keys)


def crossed(built, saved):
    return Case(built.make, saved.formula)


def cnn_as(*blocks):
    trained = [("C", 2, 1, "same", 3), ("M", 2, 2, "valid")]
    return Case(lambda: encoders.make_cnn(blocks), lambda v, x: encoders.cnn(v, x, trained))


OLD = {
    "one layer": old_encoder(LAYERS[:1], ""),
    "one direction": old_encoder(LAYERS[1:], ""),
    "deep": old_encoder(LAYERS, "layer_{}"),
    "labeler": old_labeler(),
    "logit_matrix": decoders.rnn_decoder(
        "additive", fed=True, names=("logit_matrix", "logit_bias")
    ),
    "transformer": old_transformer(),
    "biased transformer": old_transformer(tied=False, bias=True, use_enc_att_transform_bias=True),
}
FED, UNFED = (decoders.rnn_decoder("additive", fed=fed) for fed in (True, False))
MISFITS = {
    "2019-04-03: set include_final_layer_norm=False": old_encoder(LAYERS[:1], "", final=True),
    "before 2019-03-15, whose add_residual": old_encoder(LAYERS, "layer_{}", residual=True),
    r"set encoders=\[<encoder>, <encoder.input_sequence>\]": old_labeler(with_input=False),
    "2018-03-21: set attention_on_input=True": crossed(UNFED, FED),
    "set attention_on_input=False": crossed(FED, UNFED),
    "0.2.4 .* set use_positional_encoding=True": old_transformer(positions=False),
    "0.2.4 .* set use_enc_att_transform_bias=True": old_transformer(tied=False, bias=True),
    r'entry 1 as \("C", 2, 1, "same", 3\) and entry 2 as \("M", 2, 2, "valid"\)': cnn_as(
        ("C", 2, 2, "same", 3), ("M", 2, 2, "same")
    ),
    "lstm_cell/bias is not in the model.* lacks .*OrthoGRUCell/gates/kernel": crossed(
        UNFED, decoders.rnn_decoder("additive", "LSTM")
    ),
    r"input_weight.i is \[2, 4\] here, and \[3, 4\] in the model": crossed(
        old_encoder([(3, "forward", "LSTM")], ""), old_encoder([(2, "forward", "LSTM")], "")
    ),
}


@pytest.mark.parametrize("name", OLD)
def test_an_older_layout_loads(name, tmp_path):
    assert_formula(OLD[name], tmp_path)


@pytest.mark.parametrize("message", MISFITS)
def test_a_misfit_is_explained(message, tmp_path):
    variables, _ = MISFITS[message].variables()
    with pytest.raises(UserError, match=f"(?s){message}"):
        variables.load_into(Model([MISFITS[message].build()]), tmp_path)


def test_the_optimizers_state_is_dropped_and_other_parts_keep_their_names(tmp_path):
    case = encoders.CASES["stateful filler"]
    others = ["N/dense/kernel/Adam_1", "N/dense/bias/mine", "trainer/beta1_power", "Variable_1"]
    others += ["trainer/gradient_buffer/N/dense/kernel", "loss_buffers/Variable", "other/weight"]
    store = case.variables()[0].store | dict.fromkeys(others, np.zeros(2, "f"))
    write_checkpoint(tmp_path / "v", store)
    tensors, hint = convert(tmp_path / "v", Model([case.build()]))
    assert (set(tensors), hint) == (
        {"N.projection.weight", "N.projection.bias", "other/weight"},
        "",
    )
    _, hint = convert(tmp_path / "v", Model([named("renamed", case.make())]))
    assert hint == "the TensorFlow checkpoint lacks renamed/*; its parts are named N, other"


def test_a_variable_of_another_rank_is_a_misfit(tmp_path):
    case = encoders.CASES["forward GRU"]
    variables, _ = case.variables()
    variables.store = {name: np.array(1, "f") for name in variables.store}
    with pytest.raises(UserError, match="whose shape is another"):
        variables.load_into(Model([case.build()]), tmp_path)


@pytest.mark.parametrize("name", ["N", "second"])
def test_reuse_and_namesakes(name, tmp_path):
    case = encoders.CASES["sentence"]
    first = case.build()
    second = named(name, case.make(), reuse=None if name == "N" else first)
    variables, _ = case.variables()
    table = variables.root(f"{name}_input/embedding_matrix_0", len(WORDS), 4)
    variables.load_into(Model([first, second]), tmp_path)
    np.testing.assert_array_equal(second.input_sequence.tables[0].weight.detach(), table)
    np.testing.assert_array_equal(second.final_norm.bias.detach(), variables("LayerNorm/beta", 6))


def test_two_multi_head_attentions_of_a_decoder_start_from_the_same_variables(tmp_path):
    attentions = [MultiHeadAttention(2, frames(series)) for series in ("frames", "other")]
    decoder = Decoder([], TAGS, "target", 5, embedding_size=3, rnn_size=4, attentions=attentions)
    variables = Variables()
    kernel = variables("N/attention_decoder/keys_proj/kernel", 4, 4)
    write_checkpoint(tmp_path / "v", variables.store)
    tensors, _ = convert(tmp_path / "v", Model([named("N", decoder)]))
    for attention in attentions:
        assert torch.equal(
            tensors[f"{attention.name}.attention.key.weight"].T, torch.tensor(kernel).float()
        )
