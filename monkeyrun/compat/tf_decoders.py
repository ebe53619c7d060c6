"""Where Neural Monkey kept the variables of each decoder and attention."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch

import torch

from monkeyrun.attention import Attention, CoverageAttention
from monkeyrun.attention.base_attention import BaseAttention
from monkeyrun.attention.combination import FlatMultiAttention, HierarchicalMultiAttention, Source
from monkeyrun.attention.scaled_dot_product import MultiHeadAttention
from monkeyrun.compat.tf_scope import Scope
from monkeyrun.decoders import Classifier, CTCDecoder, Decoder, SequenceLabeler, SequenceRegressor
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.encoder_attention import EncoderAttention
from monkeyrun.decoders.output_projection import Maxout
from monkeyrun.decoders.sequence_labeler import EmbeddingsLabeler
from monkeyrun.decoders.transformer import TransformerDecoder
from monkeyrun.graph import Part
from monkeyrun.nn.layers import MLP


@singledispatch
def convert_decoder(part: Part, scope: Scope) -> None:
    """Converts the variables of a decoder or an attention, and of no other part."""


@convert_decoder.register
def _classifier(part: Classifier, scope: Scope) -> None:
    (scope / "multilayer_perceptron/deep_output_mlp").mlp(part.mlp)
    (scope / "multilayer_perceptron/classification_layer").dense(part.output)


@convert_decoder.register
def _regressor(part: SequenceRegressor, scope: Scope) -> None:
    (scope / "mlp").mlp(part.mlp)
    (scope / "output_projection").dense(part.output)


@convert_decoder.register
def _ctc(part: CTCDecoder, scope: Scope) -> None:
    scope.dense(part.output, "state_to_word_W", "state_to_word_b")


@convert_decoder.register
def _labeler(part: SequenceLabeler, scope: Scope) -> None:
    for layer in part.hidden.layers:
        (scope / "hidden_layer").dense(layer)
    if not (scope / "emb_to_word_W").exists():
        (scope / "logits").dense(part.output)
        return
    scope.joined_dense(part.output, ["state_to_word_W", "emb_to_word_W"], ["state_to_word_b"])
    if len(part.encoders) != 2 or part.hidden.layers:
        scope.advise(
            "was saved by a Neural Monkey from before 2019-02-22, and also read the embeddings: "
            "set encoders=[<encoder>, <encoder.input_sequence>], and no hidden_dim"
        )


@convert_decoder.register
def _embeddings_labeler(part: EmbeddingsLabeler, scope: Scope) -> None:
    for name, mlp in (("hidden_layer", part.hidden), ("project_for_embeddings", part.projection)):
        for layer in mlp.layers:
            (scope / name).dense(layer)


def _words(part: AutoregressiveDecoder, scope: Scope) -> None:
    scope.copy(part.embeddings, weight="word_embeddings")
    if (scope / "logit_matrix").exists():
        scope.dense(part.output, "logit_matrix", "logit_bias")
    else:
        scope.dense(part.output, "state_to_word_W", "state_to_word_b")


@convert_decoder.register
def _recurrent(part: Decoder, scope: Scope) -> None:
    _words(part, scope)
    for layer in part.initial_state.mlp.layers:
        (scope / "initial_state/encoders_projection").dense(layer)
    step = scope / "attention_decoder"
    step.rnn(part.cell)
    if part.conditional is not None:
        (step / "cond_gru_2_cell").cell(part.conditional, second=True)
    (step / "dense").dense(part.feeding)
    _output_projection(part, step)
    for attention in part.attentions:
        _query_layers(attention, replace(step, part=attention))


def _output_projection(part: Decoder, step: Scope) -> None:
    """Several projections are an `MLP` here, so the names tell which one was saved."""
    projection, unnamed = part.projection, False
    if isinstance(projection, Maxout):
        (step / "MaxoutProjection/MaxoutProjection").dense(projection.dense)
    elif not isinstance(projection, MLP):
        return
    elif len(projection.layers) > 1 or (step / "deep_output_mlp").exists():
        (step / "deep_output_mlp").mlp(projection)
    elif not part.projects_embedding:
        (step / "AttnOutputProjection").dense(projection.layers[0])
    elif (step / "rnn_state").exists():
        terms = ["rnn_state", "prev_out", "context"][: 3 if part.attentions else 2]
        kernels, biases = ([f"{term}/{leaf}" for term in terms] for leaf in ("kernel", "bias"))
        step.joined_dense(projection.layers[0], kernels, biases)
    else:  # TensorFlow numbers the layers without a name in the order of their first use
        unnamed = True
        (step / ("dense" if part.feeding is None else "dense_1")).dense(projection.layers[0])
    fed = (step / ("dense_1" if unnamed else "dense")).exists()
    if fed and part.feeding is None:
        step.advise(
            "was saved with attention on its input, Neural Monkey's default before 2018-03-21: "
            "set attention_on_input=True"
        )
    elif not fed and part.feeding is not None and step.exists():
        step.advise("was saved without attention on its input: set attention_on_input=False")


@convert_decoder.register
def _transformer(part: TransformerDecoder, scope: Scope) -> None:
    _words(part, scope)
    for index, layer in enumerate(part.layers):
        own = scope / f"layer_{index}"
        (own / "self_attention").layer_norm(layer.norm)
        (own / "self_attention").multi_head(layer.self_attention)
        _encoder_attention(part, layer.encoder_attention, own / "encdec_attention")
        (own / "feedforward").feed_forward(layer.feed_forward)
    scope.layer_norm(part.final_norm)


def _encoder_attention(part: TransformerDecoder, layer: EncoderAttention, scope: Scope) -> None:
    single = layer.serial and len(layer.attentions) == 1 and (scope / "LayerNorm").exists()
    if single := single and not (scope / "enc_0").exists():
        age = "was saved by Neural Monkey 0.2.4 or older"
        if not part.use_positional_encoding:
            fix = "set use_positional_encoding=True"
            raise scope.refusal(f"{age}, which added a position signal", fix)
        if (scope / "query_proj/bias").exists() and not part.use_enc_att_transform_bias:
            scope.advise(f"{age}, with biases throughout: set use_enc_att_transform_bias=True")
    numbered = part.strategy != "flat" and not single
    scopes = [scope / f"enc_{j}" if numbered else scope for j in range(len(layer.attentions))]
    for own, attention in zip(scopes, layer.attentions, strict=True):
        own.multi_head(attention)
    for index, norm in enumerate(layer.norms):
        (scopes[index] if layer.serial else scope).layer_norm(norm)
    if layer.combination is not None:
        (scope / "enc_hier").multi_head(layer.combination)


@convert_decoder.register
def _attention(part: Attention, scope: Scope) -> None:
    scope.dense(part.key, "attn_key_projection", "attn_projection_bias")
    scope.dense(part.query, "Attention/attn_query_projection")
    scope.copy(part, score="attn_similarity_v")
    scope.discard("attn_bias")  # the same for all positions, so it cancels in the softmax
    if isinstance(part, CoverageAttention):
        scope.put(part, "fertility", torch.flatten, "fertility_matrix")
        scope.put(part, "coverage", torch.flatten, "coverage_matrix")


@convert_decoder.register
def _flat(part: FlatMultiAttention, scope: Scope) -> None:
    scope.put(part, "score", torch.flatten, "attn_v")
    for index, source in enumerate(part.sources):
        names = f"proj_matrix_{index}", f"proj_bias_{index}"
        (scope / "logits_projections").dense(source.key, *names)
        (scope / "context_projections").dense(source.value, *names)
        scope.copy(source, score_bias=f"attn_bias_{index}")


@convert_decoder.register
def _hierarchical(part: HierarchicalMultiAttention, scope: Scope) -> None:
    scope.put(part, "score", torch.flatten, "attn_v")


def _query_layers(part: BaseAttention, outer: Scope) -> None:
    """What an attention kept in the scope of the decoder, or combination, that asked it."""
    if isinstance(part, MultiHeadAttention):
        outer.multi_head(part.attention)
    if not isinstance(part, FlatMultiAttention | HierarchicalMultiAttention):
        return
    scope = outer / f"attention_{part.name}"
    (scope / "dense").dense(part.query)
    flat = isinstance(part, FlatMultiAttention)
    if part.use_sentinels:
        (scope / "sentinel/dense").dense(part.sentinel_gate)
        value = "sentinel_logit/vector_ctx_proj" if flat else "proj_sentinel"
        _vector(part.sentinel, scope / "sentinel_logit", scope / value)
    if isinstance(part, HierarchicalMultiAttention):
        for child, source in zip(part.attentions, part.sources, strict=True):
            _vector(source, scope / f"{child.name}_logit", scope / f"proj_attn_{child.name}")
            _query_layers(child, replace(scope, part=child))


def _vector(source: Source, logit: Scope, value: Scope) -> None:
    (logit / "vector_projection").dense(source.key)
    logit.copy(source, score_bias="vector_bias")
    if source.value is not None:
        value.dense(source.value)
        logit.discard("vector_ctx_proj/kernel", "vector_ctx_proj/bias")
