"""An attention decoder in plain torch ops: its step's equations, and the loop over them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from monkeyrun.nn import attention
from monkeyrun.nn.attention import Memory
from monkeyrun.nn.cells import scale
from monkeyrun.nn.packing import Packing

Function = Callable[[Tensor], Tensor]


class Decoder(NamedTuple):
    """A decoder's layers, as functions."""

    feeding: Function | None
    cell: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # as FusedRNN.step
    with_output: Callable[[Tensor, Tensor], Tensor]  # as FusedRNN.with_output
    conditional: Callable[[Tensor, Tensor], Tensor] | None  # of the contexts and the query
    drop_state: bool
    output_size: int
    truncate: int


class DropoutMasks(NamedTuple):
    """Each is (tokens, size)."""

    fed: Tensor | None
    contexts: Tensor | None
    output: Tensor | None


def step(
    decoder: Decoder, masks: DropoutMasks, attend_fn: Function, x: Tensor, state: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From the cell's input `x` to the output, the contexts and the next state."""
    query, state = decoder.cell(x, state)
    contexts = attend_fn(query)
    s = query if decoder.conditional is None else decoder.conditional(contexts, query)
    output = scale(s, masks.output)
    state = decoder.with_output(state, output if decoder.drop_state else s)
    return output, scale(contexts, masks.contexts), state


def loop(
    decoder: Decoder,
    masks: DropoutMasks,
    packing: Packing,
    inputs: Tensor,
    state: Tensor,
    memories: Sequence[Memory],
) -> tuple[Tensor, Tensor]:
    """`step` at each time, on the sequences that are still running."""
    state = state[packing.order]
    memories = [_select(memory, packing.order) for memory in memories]
    fed = inputs.new_zeros(packing.batch, sum(memory.values.shape[2] for memory in memories))
    outputs, contexts = [state[:0, : decoder.output_size]], [fed[:0]]
    for time, x in enumerate(packing.by_step(inputs)):
        tokens, running = packing.spans[time], slice(len(x))
        state, fed = state[running], fed[running]
        if decoder.truncate and time and time % decoder.truncate == 0:
            state, fed = state.detach(), fed.detach()
        step_masks = DropoutMasks(*(mask if mask is None else mask[tokens] for mask in masks))
        attend_fn = partial(_attend_all, [_select(memory, running) for memory in memories])
        if decoder.feeding is not None:
            x = scale(decoder.feeding(torch.cat([x, fed], 1)), step_masks.fed)
        output, fed, state = step(decoder, step_masks, attend_fn, x, state)
        outputs.append(output)
        contexts.append(fed)
    return torch.cat(outputs), torch.cat(contexts)


def _select(memory: Memory, rows: Tensor | slice) -> Memory:
    keys, values, mask, query_weight, score_weight = memory
    return Memory(keys[rows], values[rows], mask[rows], query_weight, score_weight)


def _attend_all(memories: Sequence[Memory], query: Tensor) -> Tensor:
    projected = [(query @ memory.query_weight.T).unsqueeze(1) for memory in memories]
    contexts = [attention.definition(m, q)[0] for m, q in zip(memories, projected, strict=True)]
    return torch.cat([query[:, :0], *(context.squeeze(1) for context in contexts)], 1)
