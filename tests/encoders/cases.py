"""Each sequence and encoder, with Neural Monkey's formula for it."""

import numpy as np
import torch

from monkeyrun.encoders import (
    CNNEncoder,
    CNNTemporalView,
    FactoredEncoder,
    RecurrentEncoder,
    SentenceCNNEncoder,
    SentenceEncoder,
    SequenceCNNEncoder,
    facebook_conv,
)
from monkeyrun.encoders.attentive import AttentiveEncoder
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller, StatefulFiller, TemporalFiller
from monkeyrun.encoders.pooling import SequenceAveragePooling, SequenceMaxPooling
from monkeyrun.encoders.transformer import TransformerEncoder
from monkeyrun.model.sequence import EmbeddedFactorSequence, EmbeddedSequence
from monkeyrun.model.sequence_split import SequenceSplitter
from tests.model import tensorflow as tf
from tests.model.harness import TAGS, WORDS, Case, frames, grid, indices, named
from tests.model.tensorflow import cat, dense, layer_norm, relu


def embed(v, x, size=4):
    return v("embedding_matrix_0", len(WORDS), size)[indices(WORDS, x["words"])]


def embed_factors(v, x):
    return cat(embed(v, x), v("embedding_matrix_1", len(TAGS), 2)[indices(TAGS, x["tags"])])


def with_symbols(v, x):
    words = ["<s>", *[*x["words"], "</s>"][:5]]
    return {"temporal_states": embed(v, {"words": words}) * 2}


def recurrent(v, xs, layers, residual=False, norm=False, final=True, scope="rnn_{}_{}"):
    last = xs[-1]
    for i, (size, direction, kind) in enumerate(layers):
        own = v / scope.format(i, direction) if scope else v
        xs = layer_norm(own, xs) if norm else xs
        ys, g = tf.rnn(own, xs, size, direction, kind)
        xs, last = (xs + ys, last + g) if residual and xs.shape == ys.shape else (ys, g)
    if final:
        xs, last = layer_norm(v, xs), layer_norm(v, last)
    return {"temporal_states": xs, "output": last}


def recurrent_case(layers, *options):
    return Case(
        lambda: RecurrentEncoder(frames(), layers, *options),
        lambda v, x: recurrent(v, x["frames"], layers, *options),
    )


def transformer(v, x, heads, full=False):
    xs = x["frames"]
    xs = xs + (
        v("target_modality_embedding_matrix", 32, 4)[5] if full else tf.position_signal(*xs.shape)
    )
    for i in range(2):
        own = v / f"layer_{i}"
        z = layer_norm(own / "self_attention", xs)
        xs = xs + tf.multi_head(own / "self_attention", z, z, z, heads, full)
        if full:
            z, s = layer_norm(own / "cross_attention", xs), x["grid"].reshape(-1, 4)
            xs = xs + tf.multi_head(own / "cross_attention", z, s, s, 4, full)
        xs = tf.feed_forward(own / "feedforward", xs, 5)
    xs = layer_norm(v, xs)
    return {"temporal_states": xs, "output": xs.sum(0)}


def attentive(v, x):
    s = x["frames"]
    weights = tf.softmax(dense(v / "S2", np.tanh(dense(v / "S1", s, 5, False)), 3, False).T)
    states = weights @ dense(v / "state_projection", s, 2)
    return {"temporal_states": states, "output": dense(v / "output_projection", states.ravel(), 7)}


FILTERS = [(2, 3), (3, 2)]


def filtered(v, xs, width, count, same):
    own = v / f"conv-maxpool-{width}"
    return relu(tf.convolve(xs, own("conv_W", width, 4, count), same) + own("conv_bias", count))


def sequence_cnn(v, x):
    xs = v("input_projection/word_embeddings", len(WORDS), 4)[indices(WORDS, x["words"])]
    inputs = [np.pad(xs, ((0, max(width - len(xs), 0)), (0, 0))) for width, _ in FILTERS]
    pairs = zip(inputs, FILTERS, strict=True)
    return {"output": cat(*(filtered(v, own, *spec, False).max(0) for own, spec in pairs))}


def sentence_cnn(v, x):
    xs = cat(*(filtered(v, x["frames"], *spec, True) for spec in FILTERS))
    missing = -len(xs) % 3
    xs = np.pad(xs, ((missing // 2, missing - missing // 2), (0, 0)), constant_values=-np.inf)
    xs = xs.reshape(-1, 3, 5).max(1)
    for own in (v / "highway_layer_0", v / "highway_layer_1"):
        t = tf.sigmoid(xs @ own("weight_T", 5, 5) + own("bias_T", 5))
        xs = t * relu(xs @ own("weight_H", 5, 5) + own("bias_H", 5)) + (1 - t) * xs
    return dict(zip(("temporal_states", "output"), tf.rnn(v, xs, 3), strict=True))


def gated_convolutions(v, x):
    e = embed(v.root / "input", x) + v("input_projection/order_embeddings", 8, 4)[: len(x["words"])]
    xs = dense(v / "order_and_embed", e, 3)
    for own in (v / "encoder_conv_0", v / "encoder_conv_1"):
        both = tf.convolve(xs, own("convolution_filters", 4, 3, 6)) + own("conv_bias", 6)
        xs = xs + both[:, :3] * tf.sigmoid(both[:, 3:])
    xs = xs + dense(v / "input_to_final_state", e, 3)
    return {"temporal_states": xs, "output": xs.max(0)}


def slide(maps, size, stride, function, same=False):
    if same:
        maps = np.pad(maps, [((size - 1) // 2, size // 2)] * 2 + [(0, 0)])
    tops, lefts = (range(0, extent - size + 1, stride) for extent in maps.shape[:2])
    return np.array([[function(maps[t : t + size, i : i + size]) for i in lefts] for t in tops])


def conv2d(v, maps, size, channels, same=True, name="conv2d"):
    kernel = v(f"{name}/kernel", size, size, maps.shape[2], channels)
    result = slide(maps, size, 1, lambda window: np.einsum("hwi,hwio->o", window, kernel), same)
    return result + v(f"{name}/bias", channels)


def batch_norm(v, maps):
    v, n = v / "batch_normalization", maps.shape[2]
    variance = v.store.setdefault(v.path + "moving_variance", np.linspace(0.01, 2, n, dtype="f"))
    return (maps - v("moving_mean", n)) / np.sqrt(variance + 1e-3) * v("gamma", n) + v("beta", n)


BLOCKS = [
    ("C", 2, 1, "same", 3), ("M", 2, 1, "valid"), ("R", 2, 3), ("R", 3, 4),
    ("C", 3, 1, "valid", 3), ("A", 2, 2, "same"),
]  # fmt: skip


def cnn(v, x, blocks=BLOCKS, fully_connected=None):
    maps = x["image"] / 255
    mask = np.sign(maps.sum(2, keepdims=True))
    for i, (kind, size, *rest) in enumerate(blocks):
        if kind == "R":
            own, shortcut = v / f"convolutions/layer_{i}_resnet_block", maps
            if rest[0] != maps.shape[2]:
                shortcut = conv2d(own / "project_input", maps, 1, rest[0])
                shortcut = batch_norm(own / "project_input", shortcut)
            for inner in (own / "conv_a", own / "conv_b"):
                maps = conv2d(inner, relu(batch_norm(inner, maps)), size, rest[0])
            maps = maps + shortcut
            continue
        same = kind == "C" and rest[1] == "same"
        mask = slide(mask, size, rest[0], lambda window: window.max((0, 1)), same)
        if kind == "C":
            own = v / f"convolutions/layer_{i}_convolution"
            maps = relu(batch_norm(own, conv2d(own, maps, size, rest[2], same)))
        else:
            reduce = np.max if kind == "M" else np.mean
            maps = slide(maps, size, rest[0], lambda window, reduce=reduce: reduce(window, (0, 1)))
    output = tf.mlp(v / "mlp", maps.ravel(), fully_connected, relu) if fully_connected else None
    output = maps.mean((0, 1)) if output is None else output
    return {"spatial_states": maps, "spatial_mask": mask[..., 0], "output": output}


def columns(v, x):
    maps, mask, output = cnn(v.root / "cnn", x, BLOCKS[:2]).values()
    states = np.array([maps[:, i].ravel() for i in range(maps.shape[1]) if mask[:, i].any()])
    return {"temporal_states": states, "output": output}


def make_cnn(blocks=BLOCKS, fully_connected=None):
    return CNNEncoder("image", blocks, 7, 9, 2, fully_connected, True, 0.1)


def spatial_filler(v, x, hidden):
    maps = relu(conv2d(v, x["grid"], 1, hidden)) if hidden else x["grid"]
    maps = conv2d(v, maps, 1, 3, name="conv2d_1" if hidden else "conv2d")
    return {"spatial_states": maps, "output": maps.mean((0, 1))}


BI = "bidirectional"
CASES = {
    "sequence": Case(
        lambda: EmbeddedSequence(WORDS, "words", 4, 5, True, True, True), with_symbols
    ),
    "factors": Case(
        lambda: EmbeddedFactorSequence(
            [WORDS, TAGS], ["words", "tags"], [4, 2], sparse_gradients=True
        ),
        lambda v, x: {"temporal_states": embed_factors(v, x)},
    ),
    "splitter": Case(
        lambda: SequenceSplitter(frames(), 3, 6, torch.tanh),
        lambda v, x: {
            "temporal_states": np.tanh(dense(v / "dense", x["frames"], 6)).reshape(-1, 2)
        },
    ),
    "stateful filler": Case(
        lambda: StatefulFiller(4, "vector", 3),
        lambda v, x: {"output": dense(v / "dense", x["vector"], 3)},
    ),
    "temporal filler": Case(
        lambda: TemporalFiller("frames", 4, 5), lambda v, x: {"temporal_states": x["frames"][:5]}
    ),
    "spatial filler": Case(
        lambda: SpatialFiller([2, 3, 4], "grid", 3), lambda v, x: spatial_filler(v, x, None)
    ),
    "deep spatial filler": Case(
        lambda: SpatialFiller([2, 3, 4], "grid", 3, 5), lambda v, x: spatial_filler(v, x, 5)
    ),
    "max pooling": Case(
        lambda: SequenceMaxPooling(frames()), lambda v, x: {"output": x["frames"].max(0)}
    ),
    "average pooling": Case(
        lambda: SequenceAveragePooling(frames()), lambda v, x: {"output": x["frames"].mean(0)}
    ),
    **{
        f"{direction} {kind}": recurrent_case([(3, direction, kind)])
        for kind, direction in [("LSTM", BI), ("NematusGRU", "backward"), ("GRU", "forward")]
    },
    "residual": recurrent_case([(2, BI, "GRU"), (4, "backward", "LSTM")], True, True),
    "wider residual": recurrent_case([(3, BI, "NematusGRU"), (3, BI, "GRU")], True, False, False),
    "sentence": Case(
        lambda: SentenceEncoder(WORDS, "words", 4, 3, dropout=0.1),
        lambda v, x: recurrent(v, embed(v.root / "N_input", x), [(3, BI, "GRU")]),
    ),
    "factored": Case(
        lambda: FactoredEncoder([WORDS, TAGS], ["words", "tags"], [4, 2], 3, "LSTM", "forward"),
        lambda v, x: recurrent(v, embed_factors(v.root / "N_input", x), [(3, "forward", "LSTM")]),
    ),
    "transformer": Case(
        lambda: TransformerEncoder(frames(), 5, 2, 1), lambda v, x: transformer(v, x, 1)
    ),
    "cross-attending transformer": Case(
        lambda: TransformerEncoder(frames(), 5, 2, 2, 0.1, 0.1, 5, True, False, grid(), 4),
        lambda v, x: transformer(v, x, 2, full=True),
    ),
    "attentive": Case(lambda: AttentiveEncoder(frames(), 5, 3, 7, 2), attentive),
    "sequence cnn": Case(lambda: SequenceCNNEncoder(WORDS, "words", 4, FILTERS), sequence_cnn),
    "sentence cnn": Case(lambda: SentenceCNNEncoder(frames(), 3, 2, 3, FILTERS), sentence_cnn),
    "gated convolutions": Case(
        lambda: facebook_conv.SentenceEncoder(
            named("input", EmbeddedSequence(WORDS, "words", 4, 8)), 3, 2, 4
        ),
        gated_convolutions,
    ),
    "cnn": Case(make_cnn, cnn),
    "connected cnn": Case(
        lambda: make_cnn(BLOCKS[:2], [9, 8]), lambda v, x: cnn(v, x, BLOCKS[:2], [9, 8])
    ),
    "cnn columns": Case(lambda: CNNTemporalView(named("cnn", make_cnn(BLOCKS[:2]))), columns),
}
