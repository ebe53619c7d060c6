"""Additive attention in C++."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from monkeyrun.nn.fused import Backward, Outputs
from monkeyrun.nn.native import library, structs

if TYPE_CHECKING:
    from monkeyrun.nn.attention import Memory


class MemoryGradients:
    """The sums that a backward pass adds to."""

    def __init__(self, memory: Memory) -> None:
        keys, values = memory.keys, memory.values
        self.d_keys = keys.new_zeros(keys.shape)
        self.d_values = values.new_zeros(values.shape) if values.requires_grad else None
        self.d_score_weight = keys.new_zeros(len(keys), keys.shape[2])

    def with_query_weight(self, d_query_weight: Tensor | None) -> tuple[Tensor | None, ...]:
        """The gradients in the order of `Memory`."""
        return self.d_keys, self.d_values, None, d_query_weight, self.d_score_weight.sum(0)


def memory_struct(memory: Memory, gradients: MemoryGradients | None) -> structs.Memory:
    return structs.Memory(
        source=memory.keys.shape[1],
        key_size=memory.keys.shape[2],
        value_size=memory.values.shape[2],
        keys=memory.keys,
        values=memory.values,
        mask=memory.mask,
        score_weight=memory.score_weight,
        **(vars(gradients) if gradients else {}),
    )


def kernel(memory: Memory, queries: Tensor) -> tuple[Outputs, Backward]:
    """Projected queries (batch, n, state) to contexts and weights."""
    batch, count, _ = queries.shape
    weights = queries.new_empty(batch, count, memory.keys.shape[1])

    def run(name: str, gradients: MemoryGradients | None, **rows: Tensor) -> None:
        struct = memory_struct(memory, gradients)
        job = structs.Attention(memory=struct, batch=batch, count=count, weights=weights, **rows)
        library.call(name, job)

    def backward(d_contexts: Tensor, d_weights: Tensor) -> list[Any]:
        gradients, d_queries = MemoryGradients(memory), queries.clone()
        rows = {"projected": d_queries, "contexts": d_contexts, "d_weights": d_weights.clone()}
        run("attention_backward", gradients, **rows)
        return [gradients.with_query_weight(None), d_queries]

    contexts = queries.new_empty(batch, count, memory.values.shape[2])
    run("attention_forward", None, projected=queries, contexts=contexts)
    return (contexts, weights.clone()), backward
