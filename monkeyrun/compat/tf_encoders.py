"""Where Neural Monkey kept the variables of each sequence and encoder."""

from __future__ import annotations

from functools import singledispatch

import torch.nn.functional as F

from monkeyrun.compat.tf_scope import Scope
from monkeyrun.encoders import facebook_conv
from monkeyrun.encoders.attentive import AttentiveEncoder
from monkeyrun.encoders.cnn_encoder import CNNEncoder, ConvolutionBlock, PoolingBlock, ResidualBlock
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller, StatefulFiller
from monkeyrun.encoders.recurrent import RecurrentEncoder, RecurrentLayer
from monkeyrun.encoders.sentence_cnn_encoder import SentenceCNNEncoder
from monkeyrun.encoders.sequence_cnn_encoder import SequenceCNNEncoder
from monkeyrun.encoders.transformer import TransformerEncoder
from monkeyrun.graph import Part
from monkeyrun.model.sequence import EmbeddedFactorSequence
from monkeyrun.model.sequence_split import SequenceSplitter


@singledispatch
def convert_encoder(part: Part, scope: Scope) -> None:
    """Converts the variables of a sequence or an encoder, and of no other part."""


@convert_encoder.register
def _sequence(part: EmbeddedFactorSequence, scope: Scope) -> None:
    for index, table in enumerate(part.tables):
        scope.copy(table, weight=f"embedding_matrix_{index}")


@convert_encoder.register
def _splitter(part: SequenceSplitter, scope: Scope) -> None:
    for layer in part.projection.layers:
        (scope / "dense").dense(layer)


@convert_encoder.register
def _stateful_filler(part: StatefulFiller, scope: Scope) -> None:
    (scope / "dense").dense(part.projection)


@convert_encoder.register
def _spatial_filler(part: SpatialFiller, scope: Scope) -> None:
    for layer in part.hidden.layers:
        (scope / "conv2d").dense(layer)
    (scope / ("conv2d_1" if part.hidden.layers else "conv2d")).dense(part.projection)


@convert_encoder.register
def _recurrent(part: RecurrentEncoder, scope: Scope) -> None:
    for index, (layer, norm) in enumerate(zip(part.layers, part.norms, strict=True)):
        current = scope / f"rnn_{index}_{layer.direction}"
        own = scope.first(f"rnn_{index}_{layer.direction}", f"layer_{index}")
        if index == 0 and scope.first("bidirectional_rnn", "rnn").exists():
            own = scope
        if own != current and part.add_residual:
            raise scope.refusal(
                "was saved by a Neural Monkey from before 2019-03-15, whose add_residual computed "
                "something else",
                "train it again: under another name, it starts afresh",
            )
        current.layer_norm(norm)
        _recurrent_layer(layer, own)
    scope.layer_norm(part.final_norm)
    saved, wanted = (scope / "LayerNorm").exists(), bool(list(part.final_norm.parameters()))
    if saved and not wanted:
        scope.advise("was saved with a final layer norm: set include_final_layer_norm=True")
    if wanted and not saved and scope.exists():
        scope.advise(
            "was saved without a final layer norm, as by Neural Monkey before 2019-04-03: set "
            "include_final_layer_norm=False"
        )


def _recurrent_layer(layer: RecurrentLayer, scope: Scope) -> None:
    if layer.direction == "bidirectional":
        (scope / "bidirectional_rnn/fw").rnn(layer.rnn, "forward")
        (scope / "bidirectional_rnn/bw").rnn(layer.rnn, "backward")
    else:
        (scope / "rnn").rnn(layer.rnn)


@convert_encoder.register
def _transformer(part: TransformerEncoder, scope: Scope) -> None:
    scope.copy(part, target_spaces="target_modality_embedding_matrix")
    for index, layer in enumerate(part.layers):
        own = scope / f"layer_{index}"
        sublayers = {
            "self_attention": layer.self_attention,
            "cross_attention": layer.cross_attention,
        }
        for name, sublayer in sublayers.items():
            if sublayer is not None:
                (own / name).layer_norm(sublayer.norm)
                (own / name).multi_head(sublayer.attention)
        (own / "feedforward").feed_forward(layer.feed_forward)
    scope.layer_norm(part.final_norm)


@convert_encoder.register
def _attentive(part: AttentiveEncoder, scope: Scope) -> None:
    (scope / "S1").dense(part.hidden)
    (scope / "S2").dense(part.scores)
    (scope / "state_projection").dense(part.state_projection)
    (scope / "output_projection").dense(part.output_projection)


@convert_encoder.register
def _sequence_cnn(part: SequenceCNNEncoder, scope: Scope) -> None:
    embeddings = Scope(scope.conversion, part.input_sequence, scope.path) / "input_projection"
    embeddings.copy(part.input_sequence.tables[0], weight="word_embeddings")
    _filters(part, scope)


@convert_encoder.register
def _sentence_cnn(part: SentenceCNNEncoder, scope: Scope) -> None:
    _filters(part, scope)
    for index, highway in enumerate(part.highways):
        (scope / f"highway_layer_{index}").dense(highway.gate, "weight_T", "bias_T")
        (scope / f"highway_layer_{index}").dense(highway.transform, "weight_H", "bias_H")
    _recurrent_layer(part.recurrent, scope)


def _filters(part: SequenceCNNEncoder | SentenceCNNEncoder, scope: Scope) -> None:
    for layer in part.convolutions:
        (scope / f"conv-maxpool-{layer.kernel_size[0]}").convolution(layer, "conv_W", "conv_bias")


@convert_encoder.register
def _facebook_conv(part: facebook_conv.SentenceEncoder, scope: Scope) -> None:
    # There was no row for the position that `<s>` adds to the longest sentences.
    rows = (0, 0, 0, int(part.input_sequence.add_start_symbol))
    scope.put(part, "positions", lambda v: F.pad(v, rows), "input_projection/order_embeddings")
    (scope / "order_and_embed").dense(part.projection)
    for index, layer in enumerate(part.convolutions):
        (scope / f"encoder_conv_{index}").convolution(layer, "convolution_filters", "conv_bias")
    (scope / "input_to_final_state").dense(part.shortcut)


@convert_encoder.register
def _cnn(part: CNNEncoder, scope: Scope) -> None:
    if scope.exists():
        _require_windows_as_trained(part, scope)
    for index, block in enumerate(part.blocks):
        if isinstance(block, ConvolutionBlock):
            own = scope / f"convolutions/layer_{index}_convolution"
            (own / "conv2d").convolution(block.convolution)
            own.batch_norm(block.norm)
        elif isinstance(block, ResidualBlock):
            own = scope / f"convolutions/layer_{index}_resnet_block"
            layers = {
                "conv_a": (block.convolutions[0], block.norms[0]),
                "conv_b": (block.convolutions[1], block.norms[1]),
            }
            if block.shortcut:
                layers["project_input"] = block.shortcut[0], block.shortcut[1]
            for name, (convolution, norm) in layers.items():
                (own / name / "conv2d").convolution(convolution)
                (own / name).batch_norm(norm)
    (scope / "mlp").mlp(part.mlp)


def _require_windows_as_trained(part: CNNEncoder, scope: Scope) -> None:
    """Neural Monkey's convolutions never strode, and its pooling never padded."""
    extents, changes = list(part.image_shape[:2]), []
    for number, block in enumerate(part.blocks, 1):
        window = block.window
        if isinstance(block, ConvolutionBlock) and window.stride != 1:
            window = window._replace(stride=1)
            entry = f'("C", {window.size}, 1, "{window.padding}", {block.channels})'
            changes.append(f"entry {number} as {entry}")
        elif isinstance(block, PoolingBlock) and any(map(window.missing, extents)):
            window = window._replace(padding="valid")
            entry = f'("{"A" if block.average else "M"}", {window.size}, {window.stride}, "valid")'
            changes.append(f"entry {number} as {entry}")
        extents = [window.extent(extent) for extent in extents]
    if changes:
        raise scope.refusal(
            'was trained by Neural Monkey, which ignored the strides of "C" and the "same" padding '
            'of "M" and "A". Here they would take effect',
            f"in convolutions, write {' and '.join(changes)}",
        )
