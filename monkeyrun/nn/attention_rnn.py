"""An attention decoder's recurrence: the whole teacher-forced loop, and one step for search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from monkeyrun.nn import attention, decoder_step
from monkeyrun.nn.attention import Memory
from monkeyrun.nn.cells import scale
from monkeyrun.nn.checks import check_tensor
from monkeyrun.nn.decoder_step import Decoder, DropoutMasks
from monkeyrun.nn.dropout import draw_mask, global_seed
from monkeyrun.nn.linear import linear
from monkeyrun.nn.native import decoder as native
from monkeyrun.nn.native import library
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.precision import precision_of
from monkeyrun.nn.rnn import FusedRNN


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
    like = cell.weight_hh_l0
    with precision_of(like) as cast:
        inputs, state = cast(inputs), cast(state)
        memories = [
            attention.checked_memory(Memory(*map(cast, m)), packing.batch, cell.output_size, like)
            for m in memories
        ]
        context_size = sum(memory.values.shape[2] for memory in memories)
        _check(inputs, packing, state, cell, context_size, feeding, conditional)
        masks = _draw_masks(packing.tokens, context_size, cell, feeding, dropout)
        if feeding is None and conditional is None:
            queries = cell.run_packed(inputs, packing, state, masks.output if drop_state else None)
            contexts = _attend_packed(memories, queries, packing)
            return scale(queries, masks.output), scale(contexts, masks.contexts)
        if library.serves(like) and _is_plain(cell) and _is_plain(conditional, with_c=False):
            first = native.Cell(cell.rnn_mode, cell.weights())
            second = (
                native.Cell(conditional.rnn_mode, conditional.weights()) if conditional else None
            )
            feed = (feeding.weight, feeding.bias) if feeding else None
            return native.run(
                native.Job(inputs, state, memories, feed, first, second, masks, packing, drop_state)
            )
        decoder = _from_modules(packing.batch, cell, feeding, conditional, drop_state)
        return decoder_step.loop(decoder, masks, packing, inputs, state, memories)


def attention_step(
    cell_input: Tensor,
    state: Tensor,
    attend: Callable[[Tensor], Tensor],
    context_size: int,
    cell: FusedRNN,
    *,
    conditional: FusedRNN | None,
    dropout: float,
    drop_state: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of `attention_rnn`, after the feeding: the output, the contexts and the state.

    `attend` is any attention, from queries (batch, output) to contexts (batch, context_size).
    """
    batch = len(cell_input)
    masks = _draw_masks(batch, context_size, cell, None, dropout)
    decoder = _from_modules(batch, cell, None, conditional, drop_state)
    return decoder_step.step(decoder, masks, attend, cell_input, state)


def _check(
    inputs: Tensor,
    packing: Packing,
    state: Tensor,
    cell: FusedRNN,
    context_size: int,
    feeding: nn.Linear | None,
    conditional: FusedRNN | None,
) -> None:
    like = cell.weight_hh_l0
    cell.check_step(state, packing.batch)
    check_tensor("inputs", inputs, (packing.tokens, "input" if feeding else cell.input_size), like)
    if feeding:
        shape = (cell.input_size, inputs.shape[1] + context_size)
        check_tensor("feeding.weight", feeding.weight, shape, like)
        if feeding.bias is not None:
            check_tensor("feeding.bias", feeding.bias, shape[:1], like)
    if conditional:
        sizes = (conditional.input_size, conditional.num_units, conditional.output_size)
        if sizes != (context_size, cell.output_size, cell.output_size):
            raise ValueError(
                f"the conditional cell must take {context_size} inputs to {cell.output_size} "
                f"units in one direction, but it is {conditional}"
            )


def _is_plain(cell: FusedRNN | None, with_c: bool = True) -> bool:
    """Whether the compiled loop can run this cell."""
    if cell is None:
        return True
    spec = cell.spec
    options = (spec.num_proj, spec.layer_norm, spec.recurrent_dropout, spec.zoneout, spec.truncate)
    fits = spec.num_layers == 1 and (with_c or spec.rnn_mode != "lstm")
    return fits and not any(options) and spec.backend in ("auto", "native")


def _attend_packed(memories: Sequence[Memory], queries: Tensor, packing: Packing) -> Tensor:
    contexts = []
    for memory in memories:
        padded = packing.unpack(linear(queries, memory.query_weight), packing.steps)
        contexts.append(packing.pack(attention.attend_projected(memory, padded)[0]))
    return contexts[0] if len(contexts) == 1 else torch.cat([queries[:, :0], *contexts], 1)


def _from_modules(
    batch: int,
    cell: FusedRNN,
    feeding: nn.Linear | None,
    conditional: FusedRNN | None,
    drop_state: bool,
) -> Decoder:
    return Decoder(
        partial(linear, weight=feeding.weight, bias=feeding.bias) if feeding else None,
        cell.stepper(batch),
        cell.with_output,
        _from_query(conditional, batch) if conditional else None,
        drop_state,
        cell.output_size,
        cell.spec.truncate,
    )


def _from_query(conditional: FusedRNN, batch: int) -> Callable[[Tensor, Tensor], Tensor]:
    step = conditional.stepper(batch)
    return lambda contexts, query: step(contexts, conditional.state_from(query))[0]


def _draw_masks(
    tokens: int, context_size: int, cell: FusedRNN, feeding: nn.Linear | None, rate: float
) -> DropoutMasks:
    def mask(size: int) -> Tensor | None:
        if not (rate and size):
            return None
        return draw_mask((tokens, size), rate, cell.weight_hh_l0, global_seed())

    fed_size = cell.input_size if feeding else 0
    return DropoutMasks(mask(fed_size), mask(context_size), mask(cell.output_size))
