"""An attention decoder's recurrence: one step of it, and the whole teacher-forced loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from monkeyrun.nn import attention
from monkeyrun.nn.attention import Memory, attend
from monkeyrun.nn.cells import scale
from monkeyrun.nn.dropout import draw_mask, global_seed
from monkeyrun.nn.linear import linear
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.precision import precision_of
from monkeyrun.nn.rnn import FusedRNN, Step

__all__ = ["Memory", "attend", "attention_rnn", "attention_step"]

Function = Callable[[Tensor], Tensor]


class _Decoder(NamedTuple):
    """A decoder's layers as functions."""

    feeding: Function | None
    cell: Step
    conditional: Callable[[Tensor, Tensor], Tensor] | None
    with_output: Callable[[Tensor, Tensor], Tensor]
    drop_state: bool


class _Masks(NamedTuple):
    """Dropout's masks, each (tokens, size)."""

    fed: Tensor | None
    contexts: Tensor | None
    output: Tensor | None


def _step(
    decoder: _Decoder, masks: _Masks, attend_fn: Function, x: Tensor, state: Tensor, fed: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The equations. `fed` is the previous step's contexts."""
    if decoder.feeding is not None:
        x = scale(decoder.feeding(torch.cat([x, fed], 1)), masks.fed)
    query, state = decoder.cell(x, state)
    contexts = attend_fn(query)
    s = query if decoder.conditional is None else decoder.conditional(contexts, query)
    output = scale(s, masks.output)
    state = decoder.with_output(state, output if decoder.drop_state else s)
    return output, scale(contexts, masks.contexts), state


def attention_step(
    embedded: Tensor,
    state: Tensor,
    previous_contexts: Tensor,
    attend_fn: Function,
    cell: FusedRNN,
    *,
    feeding: nn.Linear | None,
    conditional: FusedRNN | None,
    dropout: float,
    drop_state: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of `attention_rnn` with any attention: the output, the contexts and the state.

    `attend_fn` maps queries (batch, output) to contexts as wide as `previous_contexts`.
    """
    batch, context_size = previous_contexts.shape
    masks = _draw_masks(batch, context_size, cell, feeding, dropout)
    decoder = _from_modules(batch, cell, feeding, conditional, drop_state)
    return _step(decoder, masks, attend_fn, embedded, state, previous_contexts)


def attention_rnn(
    inputs: Tensor,
    packing: Packing,
    state: Tensor,
    cell: FusedRNN,
    memories: Sequence[Memory],
    *,
    feeding: nn.Linear | None,
    conditional: FusedRNN | None,
    dropout: float,
    drop_state: bool,
) -> tuple[Tensor, Tensor]:
    """Packed inputs (tokens, input) to outputs (tokens, output) and contexts (tokens, contexts).

    Args:
        state: (batch, cell.state_size). It and the memories are in the batch's own order.
        feeding: makes the cell's input from an input and the previous contexts.
        conditional: a second GRU, which reads the contexts and starts from the cell's output.
        dropout: the probability of a zero in what is fed, in the contexts and in the outputs.
        drop_state: whether the next step starts from the output after dropout.
    """
    like = cell.weights().weight_hh
    with precision_of(like) as cast:
        inputs, state = cast(inputs), cast(state)
        memories = [
            attention.checked_memory(Memory(*map(cast, m)), packing.batch, cell.output_size, like)
            for m in memories
        ]
        context_size = sum(memory.values.shape[2] for memory in memories)
        masks = _draw_masks(packing.tokens, context_size, cell, feeding, dropout)
        if feeding is None and conditional is None:
            queries = cell.run_packed(inputs, packing, state, masks.output if drop_state else None)
            contexts = _attend_packed(memories, queries, packing)
            return scale(queries, masks.output), scale(contexts, masks.contexts)
        decoder = _from_modules(packing.batch, cell, feeding, conditional, drop_state)
        return _loop(decoder, masks, cell, packing, inputs, state, memories)


def _attend_packed(memories: Sequence[Memory], queries: Tensor, packing: Packing) -> Tensor:
    contexts = []
    for memory in memories:
        padded = packing.unpack(linear(queries, memory.query_weight), packing.steps)
        contexts.append(packing.pack(attention.attend_projected(memory, padded)[0]))
    return contexts[0] if len(contexts) == 1 else torch.cat([queries[:, :0], *contexts], 1)


def _loop(
    decoder: _Decoder,
    masks: _Masks,
    cell: FusedRNN,
    packing: Packing,
    inputs: Tensor,
    state: Tensor,
    memories: Sequence[Memory],
) -> tuple[Tensor, Tensor]:
    """The definition: `_step` on the sequences that are still running."""
    state = state[packing.order]
    memories = [_select(memory, packing.order) for memory in memories]
    fed = inputs.new_zeros(packing.batch, sum(memory.values.shape[2] for memory in memories))
    outputs, contexts = [state[:0, : cell.output_size]], [fed[:0]]
    for time, tokens in enumerate(packing.spans):
        running = slice(tokens.stop - tokens.start)
        state, fed = state[running], fed[running]
        if cell.spec.truncate and time and time % cell.spec.truncate == 0:
            state, fed = state.detach(), fed.detach()
        step_masks = _Masks(*(mask if mask is None else mask[tokens] for mask in masks))
        attend_fn = partial(_attend_all, [_select(memory, running) for memory in memories])
        output, fed, state = _step(decoder, step_masks, attend_fn, inputs[tokens], state, fed)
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


def _from_modules(
    batch: int,
    cell: FusedRNN,
    feeding: nn.Linear | None,
    conditional: FusedRNN | None,
    drop_state: bool,
) -> _Decoder:
    feed = None if feeding is None else partial(linear, weight=feeding.weight, bias=feeding.bias)
    condition = None if conditional is None else _from_query(conditional, batch)
    return _Decoder(feed, cell.stepper(batch), condition, cell.with_output, drop_state)


def _from_query(conditional: FusedRNN, batch: int) -> Callable[[Tensor, Tensor], Tensor]:
    step = conditional.stepper(batch)
    return lambda contexts, query: step(contexts, conditional.state_from(query))[0]


def _draw_masks(
    tokens: int, context_size: int, cell: FusedRNN, feeding: nn.Linear | None, rate: float
) -> _Masks:
    if rate == 0:
        return _Masks(None, None, None)
    like = cell.weights().weight_hh
    sizes = (0 if feeding is None else cell.input_size, context_size, cell.output_size)
    return _Masks(
        *(draw_mask((tokens, n), rate, like, global_seed()) if n else None for n in sizes)
    )
