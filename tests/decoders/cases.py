"""Each decoder, with Neural Monkey's formula for it."""

import numpy as np
import torch

from monkeyrun.decoders import Classifier, CTCDecoder, Decoder, SequenceLabeler, SequenceRegressor
from monkeyrun.decoders import encoder_projection as initial
from monkeyrun.decoders import output_projection as output
from monkeyrun.decoders.sequence_labeler import EmbeddingsLabeler
from monkeyrun.decoders.transformer import TransformerDecoder
from monkeyrun.encoders import RecurrentEncoder
from monkeyrun.model.sequence import EmbeddedSequence
from tests.attention.cases import ATTENTIONS, Step
from tests.encoders.cases import embed, recurrent
from tests.model import tensorflow as tf
from tests.model.harness import TAGS, WORDS, Case, frames, grid, indices, named, vector
from tests.model.tensorflow import cat, dense, layer_norm, relu

V, BI = len(TAGS), [(2, "bidirectional", "GRU")]


def maxout(a, s, e, c):
    return np.maximum(*np.split(dense(a / "MaxoutProjection/MaxoutProjection", cat(s, e, c), 6), 2))


def nematus(a, s, e, c):
    return np.tanh(
        dense(a / "rnn_state", s, 3) + dense(a / "prev_out", e, 3) + dense(a / "context", c, 3)
    )


OUTPUTS = {
    "maxout": (output.maxout_output(3), maxout),
    "nematus": (output.nematus_output(3), nematus),
    "mlp": (
        output.mlp_output([5, 3]),
        lambda a, *z: tf.mlp(a / "deep_output_mlp", cat(*z), [5, 3], np.tanh),
    ),
    "one-layer mlp": (
        output.mlp_output([3]),
        lambda a, *z: tf.mlp(a / "deep_output_mlp", cat(*z), [3], np.tanh),
    ),
    "relu": (
        output.nonlinear_output(6, torch.relu),
        lambda a, *z: relu(dense(a / "dense", cat(*z), 6)),
    ),
    "context": (
        output.context_output(3),
        lambda a, s, e, c: dense(a / "AttnOutputProjection", cat(s, c), 3),
    ),
}


def projected(v, u):
    return dense(v / "initial_state/encoders_projection", u, 4)


def mean_state(v, x):
    states = recurrent(v.root / "encoder", x["frames"], BI)["temporal_states"]
    return np.tanh(projected(v, states.mean(0)))


STARTS = {
    "empty": (lambda: {"encoders": [], "rnn_size": 4}, lambda v, x: np.zeros(4)),
    "concat": (lambda: {"encoders": [vector()]}, lambda v, x: x["vector"]),
    "linear": (
        lambda: {"encoders": [vector(), grid()], "rnn_size": 4},
        lambda v, x: projected(v, cat(x["vector"], x["grid"].mean((0, 1)))),
    ),
    "nematus": (
        lambda: {
            "encoders": [named("encoder", RecurrentEncoder(frames(), BI))],
            "rnn_size": 4,
            "encoder_projection": initial.nematus_projection(),
        },
        mean_state,
    ),
}


def logits(v, o, table, tied, names=("state_to_word_W", "state_to_word_b")):
    return o @ table.T if tied else o @ v(names[0], o.shape[-1], V) + v(names[1], V)


def rnn_decoder(
    attention=None,
    cell="GRU",
    start="empty",
    out=None,
    fed=False,
    conditional=False,
    tied=False,
    **names,
):
    def make():
        return Decoder(
            vocabulary=TAGS,
            data_id="target",
            max_output_len=5,
            embedding_size=3,
            dropout=0.05,
            attentions=[named("att", ATTENTIONS[attention].make())] if attention else [],
            rnn_cell=cell,
            output_projection=OUTPUTS[out][0] if out else None,
            attention_on_input=fed,
            conditional_gru=conditional,
            tie_embeddings=tied,
            **STARTS[start][0](),
        )

    def formula(v, x):
        a, table = v / "attention_decoder", v("word_embeddings", V, 3)
        h = c = STARTS[start][1](v, x)
        context, history, rows = np.zeros(make().context_size), [], []
        for e in table[indices(TAGS, ["<s>", *x["target"]])]:
            cell_input = dense(a / "dense", cat(e, context), 3) if fed else e
            q, c = tf.cell(a / tf.CELLS[cell], cell, cell_input, h, c)
            if attention:
                context = ATTENTIONS[attention].formula(a, x, Step(q, h, cell_input, history))
            h = (
                tf.cell(a / "cond_gru_2_cell", cell, context, q, second=True)[0]
                if conditional
                else q
            )
            if out:
                o = OUTPUTS[out][1](a, h, e, context)
            else:
                o = np.tanh(dense(a / ("dense_1" if fed else "dense"), cat(h, e, context), 4))
            rows.append(logits(v, o, table, tied, **names))
        return {"train_logits": np.array(rows)}

    return Case(make, formula)


def attend_to_encoders(v, xs, sources, strategy, bias):
    def attend(scope, z, s, heads=2):
        return tf.multi_head(scope, z, s, s, heads, bias)

    if strategy == "serial":
        for j, s in enumerate(sources):
            xs = xs + attend(v / f"enc_{j}", layer_norm(v / f"enc_{j}", xs), s)
        return xs
    z = layer_norm(v, xs)
    if strategy == "flat":
        return xs + attend(v, z, np.concatenate(sources))
    contexts = np.stack([attend(v / f"enc_{j}", z, s) for j, s in enumerate(sources)], 1)
    if strategy == "parallel":
        return xs + contexts.sum(1)
    pairs = zip(z, contexts, strict=True)
    return xs + np.array([attend(v / "enc_hier", q[None], c, 4)[0] for q, c in pairs])


def transformer(
    strategy, sources=3, positions=True, tied=True, borrowed=False, saved=None, bias=False, **keys
):
    """`saved` is the strategy whose variables the formula has, if that is another one."""

    def make():
        lender = EmbeddedSequence(TAGS, "tags", 4, scale_embeddings_by_depth=True)
        return TransformerDecoder(
            [frames(), grid(), frames("other")][:sources],
            TAGS,
            "target",
            5,
            2,
            2,
            2,
            5,
            strategy,
            4 if strategy == "hierarchical" else None,
            embedding_size=4,
            tie_embeddings=tied,
            embeddings_source=named("lender", lender) if borrowed else None,
            use_att_transform_bias=not tied,
            use_positional_encoding=positions,
            **keys,
        )

    def formula(v, x):
        table = (
            v.root("lender/embedding_matrix_0", V, 4) if borrowed else v("word_embeddings", V, 4)
        )
        xs = table[indices(TAGS, ["<s>", *x["target"]])]
        if positions:
            xs = xs * (2 if borrowed else 1) + tf.position_signal(*xs.shape)
        states = [x["frames"], x["grid"].reshape(-1, 4), x["other"]][:sources]
        for own in (v / "layer_0", v / "layer_1"):
            z = layer_norm(own / "self_attention", xs)
            xs = xs + tf.multi_head(own / "self_attention", z, z, z, 2, not tied, causal=True)
            xs = attend_to_encoders(own / "encdec_attention", xs, states, saved or strategy, bias)
            xs = tf.feed_forward(own / "feedforward", xs, 5)
        return {"train_logits": logits(v, layer_norm(v, xs), table, tied)}

    return Case(make, formula)


def classifier(v, x):
    hidden = tf.mlp(v / "multilayer_perceptron/deep_output_mlp", x["vector"], [9, 8], relu)
    result = dense(v / "multilayer_perceptron/classification_layer", hidden, V)
    xent = -np.log(tf.softmax(result)[indices(TAGS, x["target"][:1])])
    return {"logits": result[None], "train_xents": xent}


def labeler(v, x):
    states = cat(x["frames"], embed(v.root / "input", x))
    return {"logits": dense(v / "logits", relu(dense(v / "hidden_layer", states, 9)), V)}


def embeddings_labeler(v, x):
    states = dense(
        v / "project_for_embeddings", np.tanh(dense(v / "hidden_layer", x["frames"], 5)), 3
    )
    return {"logits": states @ v.root("lender/embedding_matrix_0", V, 3).T}


def regressor(v, x):
    return {
        "predictions": dense(v / "output_projection", tf.mlp(v / "mlp", x["vector"], [9], relu), 2)
    }


def ctc(v, x):
    scores = x["frames"] @ v("state_to_word_W", 4, V + 1) + v("state_to_word_b", V + 1)
    return {"log_probabilities": np.log(tf.softmax(scores))}


def words():
    return named("input", EmbeddedSequence(WORDS, "words", 4))


CASES = {
    "language model": rnn_decoder(),
    "concat": rnn_decoder(None, "LSTM", "concat", "relu"),
    "linear": rnn_decoder("additive", "GRU", "linear", "mlp", conditional=True, tied=True),
    "nematus": rnn_decoder("additive", "NematusGRU", "nematus", "nematus", conditional=True),
    "fed LSTM": rnn_decoder("additive", "LSTM", "linear", fed=True),
    "fed maxout": rnn_decoder("additive", "NematusGRU", "concat", "maxout", True, True),
    "one-layer mlp": rnn_decoder("additive", out="one-layer mlp"),
    "context": rnn_decoder("additive", out="context"),
    **{name: transformer(name) for name in ("serial", "parallel", "flat", "hierarchical")},
    "no positions": transformer("serial", 1, positions=False, tied=False),
    "borrowed": transformer("serial", 1, borrowed=True),
    "transformer language model": transformer("serial", 0),
    "classifier": Case(
        lambda: Classifier([vector()], TAGS, "target", [9, 8], dropout=0.1), classifier
    ),
    "labeler": Case(lambda: SequenceLabeler([frames(), words()], TAGS, "tags", None, 9), labeler),
    "embeddings labeler": Case(
        lambda: EmbeddingsLabeler(
            [frames()],
            named("lender", EmbeddedSequence(TAGS, "tags", 3)),
            "tags",
            None,
            5,
            torch.tanh,
        ),
        embeddings_labeler,
    ),
    "regressor": Case(lambda: SequenceRegressor([vector()], "number", [9], dimension=2), regressor),
    "ctc": Case(lambda: CTCDecoder(frames(), TAGS, "tags", merge_repeated_targets=True), ctc),
    "unmerged ctc": Case(lambda: CTCDecoder(frames(), TAGS, "tags", None, False, False), ctc),
}
