"""Each attention, with Neural Monkey's formula for one step of it.

A formula takes the scope of its asker, the example, and the step, and gives the context.
"""

from typing import NamedTuple

import numpy as np

from monkeyrun.attention import Attention, CoverageAttention, ScaledDotProdAttention
from monkeyrun.attention.combination import FlatMultiAttention, HierarchicalMultiAttention
from monkeyrun.attention.scaled_dot_product import MultiHeadAttention
from monkeyrun.attention.stateful_context import StatefulContext
from tests.model import tensorflow as tf
from tests.model.harness import Case, frames, grid, named, vector
from tests.model.tensorflow import cat, dense


class Step(NamedTuple):
    query: np.ndarray
    previous: np.ndarray
    cell_input: np.ndarray
    history: list


def additive(name, series, size, fertility=None):
    def formula(outer, x, step):
        v, s = outer.root / name, x[series].reshape(-1, 4)
        hidden = s @ v("attn_key_projection", 4, size) + v("attn_projection_bias", size)
        hidden = hidden + step.query @ v("Attention/attn_query_projection", len(step.query), size)
        if fertility:
            phi = 1e-8 + fertility * tf.sigmoid(s @ v("fertility_matrix", 1, 1, 4).ravel())
            hidden = hidden + np.outer(sum(step.history) / phi, v("coverage_matrix", 1, 1, 1, size))
        scores = np.tanh(hidden) @ v("attn_similarity_v", size) + (
            0 if fertility else v("attn_bias")
        )
        step.history.append(tf.softmax(scores))
        return step.history[-1] @ s

    return formula


def dot_product(heads, values):
    def formula(outer, x, step):
        n = min(len(x["frames"]), len(x[values]))
        return tf.multi_head(outer, step.query[None], x["frames"][:n], x[values][:n], heads)[0]

    return formula


def rate(m, label, u, p, score, shared):
    """A vector's logit, its key, and its own value."""
    key = dense(m / f"{label}_logit/vector_projection", u, 3)
    value = key if shared else dense(m / f"{label}_logit/vector_ctx_proj", u, 3)
    return np.tanh(p + key) @ score + m(f"{label}_logit/vector_bias"), value


def sentinel(m, step):
    gate = dense(m / "sentinel/dense", cat(step.previous, step.cell_input), len(step.query))
    return tf.sigmoid(gate) * step.query


def flat(shared, sentinels):
    def formula(outer, x, step):
        v, m = outer.root / "att", outer / "attention_att"
        p, score = dense(m / "dense", step.query, 3), v("attn_v", 1, 1, 3).ravel()
        logits, values = [], []
        for i, s in enumerate([x["frames"], x["grid"].reshape(-1, 4), x["other"]]):
            keys, own = (
                s @ v(f"{kind}_projections/proj_matrix_{i}", 4, 3)
                + v(f"{kind}_projections/proj_bias_{i}", 3)
                for kind in ("logits", "logits" if shared else "context")
            )
            logits.extend(np.tanh(p + keys) @ score + v(f"attn_bias_{i}"))
            values.extend(own)
        if sentinels:
            logit, value = rate(m, "sentinel", sentinel(m, step), p, score, shared)
            logits.append(logit)
            values.append(value)
        return tf.softmax(np.array(logits)) @ np.array(values)

    encoders = lambda: [frames(), grid(), frames("other")]  # noqa: E731
    return Case(lambda: FlatMultiAttention(encoders(), 3, shared, sentinels), formula)


def hierarchical(shared, sentinels):
    def make():
        first = named("first", CoverageAttention(frames("other"), 0, 5, 2))
        second = named("second", MultiHeadAttention(2, frames()))
        return HierarchicalMultiAttention([first, second], 3, sentinels, shared)

    def formula(outer, x, step):
        m = outer / "attention_att"
        p, score = dense(m / "dense", step.query, 3), outer.root("att/attn_v", 1, 1, 3).ravel()
        vectors = {
            "first": additive("first", "other", 5, 2)(m, x, step),
            "second": dot_product(2, "frames")(m, x, step),
        } | ({"sentinel": sentinel(m, step)} if sentinels else {})
        logits, values = [], []
        for label, u in vectors.items():
            logit, value = rate(m, label, u, p, score, shared)
            scope = "proj_sentinel" if label == "sentinel" else f"proj_attn_{label}"
            logits.append(logit)
            values.append(value if shared else dense(m / scope, u, 3))
        return tf.softmax(np.array(logits)) @ np.array(values)

    return Case(make, formula)


ATTENTIONS = {
    "additive": Case(lambda: Attention(frames(), 0.1, 5), additive("att", "frames", 5)),
    "additive on a grid": Case(lambda: Attention(grid()), additive("att", "grid", 4)),
    "coverage": Case(lambda: CoverageAttention(frames()), additive("att", "frames", 4, 5)),
    "dot product": Case(lambda: ScaledDotProdAttention(frames()), dot_product(1, "frames")),
    "multi-head": Case(
        lambda: MultiHeadAttention(2, frames(), frames("other"), 0.1), dot_product(2, "other")
    ),
    "constant": Case(lambda: StatefulContext(vector()), lambda outer, x, step: x["vector"]),
    "flat": flat(False, True),
    "flat shared": flat(True, True),
    "flat without sentinel": flat(False, False),
    "hierarchical": hierarchical(False, True),
    "hierarchical shared": hierarchical(True, False),
}
