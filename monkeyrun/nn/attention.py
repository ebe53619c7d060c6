"""Additive attention (Bahdanau, Cho and Bengio 2015)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from monkeyrun.nn.checks import check_tensor
from monkeyrun.nn.fused import fused
from monkeyrun.nn.linear import linear
from monkeyrun.nn.native import attention as native
from monkeyrun.nn.native import library
from monkeyrun.nn.precision import precision_of


class Memory(NamedTuple):
    """What is attended to, and the attention's own weights."""

    keys: Tensor  # (batch, source, state), projected, bias included
    values: Tensor  # (batch, source, context)
    mask: Tensor  # (batch, source) ones and zeros, in any pattern
    query_weight: Tensor  # (state, query)
    score_weight: Tensor  # (state,)


def attend(memory: Memory, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Queries (batch, n, query) to contexts (batch, n, context) and weights (batch, n, source).

    A row that is masked throughout has zero weights, and so a zero context.
    """
    with precision_of(memory.query_weight) as cast:
        memory, queries = Memory(*map(cast, memory)), cast(queries)
        check_tensor("queries", queries, ("batch", "n", "query"), memory.query_weight)
        memory = checked_memory(memory, len(queries), queries.shape[2], queries)
        return attend_projected(memory, linear(queries, memory.query_weight))


def checked_memory(memory: Memory, batch: int, query_size: int, like: Tensor) -> Memory:
    """The memory with its mask in `like`'s dtype, once all its shapes are found to agree."""
    memory = memory._replace(mask=memory.mask.detach().to(like.dtype))
    check_tensor("keys", memory.keys, (batch, "source", "state"), like)
    _, source, size = memory.keys.shape
    check_tensor("values", memory.values, (batch, source, "context"), like)
    check_tensor("mask", memory.mask, (batch, source), like)
    check_tensor("query_weight", memory.query_weight, (size, query_size), like)
    check_tensor("score_weight", memory.score_weight, (size,), like)
    return memory


def attend_projected(memory: Memory, queries: Tensor) -> tuple[Tensor, Tensor]:
    """`attend` for queries (batch, n, state) that have been through `query_weight`."""
    if not library.serves(queries):
        return definition(memory, queries)
    contexts, weights = fused(definition, native.kernel, memory, queries)
    return contexts, weights


def definition(memory: Memory, queries: Tensor) -> tuple[Tensor, Tensor]:
    """`attend_projected` in torch ops."""
    scores = (memory.keys.unsqueeze(1) + queries.unsqueeze(2)).tanh() @ memory.score_weight
    hidden = (memory.mask == 0).unsqueeze(1)
    scores = scores.masked_fill(hidden, torch.finfo(scores.dtype).min)
    weights = scores.softmax(2).masked_fill(hidden, 0)
    return weights @ memory.values, weights
