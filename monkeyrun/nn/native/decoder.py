"""An attention decoder's time loop in C++."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from monkeyrun.nn import cells, decoder_step
from monkeyrun.nn.attention import Memory
from monkeyrun.nn.cell_tape import CellTape, DenseTape
from monkeyrun.nn.cells import Masks, State, Weights
from monkeyrun.nn.decoder_step import DropoutMasks
from monkeyrun.nn.fused import Backward, Outputs, fused
from monkeyrun.nn.fused_layer import copy_of
from monkeyrun.nn.native import library, structs
from monkeyrun.nn.native.attention import MemoryGradients, memory_struct
from monkeyrun.nn.native.product import multiply
from monkeyrun.nn.native.recurrence import cell_struct, dense_struct, packing_struct
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import Mode


class Cell(NamedTuple):
    """One layer without options."""

    mode: Mode
    weights: Weights

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, new = cells.step(self.mode, self.weights, Masks(), inputs, self.split(state))
        return output, torch.cat(new, 1)

    def split(self, state: Tensor) -> State:
        return State(*state.tensor_split([self.weights.weight_hh.shape[1]], 1))


class Job(NamedTuple):
    """The arguments of `attention_rnn`, with tensors in place of modules."""

    inputs: Tensor
    state: Tensor
    memories: Sequence[Memory]
    feeding: tuple[Tensor, Tensor | None] | None  # weight and bias
    cell: Cell
    conditional: Cell | None
    masks: DropoutMasks
    packing: Packing
    drop_state: bool


def run(job: Job) -> tuple[Tensor, Tensor]:
    outputs, contexts = fused(_definition, _kernel, job)
    return outputs, contexts


def _definition(job: Job) -> Outputs:
    feeding, second = job.feeding, job.conditional
    size = job.cell.weights.weight_hh.shape[1]
    decoder = decoder_step.Decoder(
        partial(functional.linear, weight=feeding[0], bias=feeding[1]) if feeding else None,
        job.cell.step,
        lambda state, output: torch.cat([output, state[:, size:]], 1),
        (lambda contexts, query: second.step(contexts, query)[0]) if second else None,
        job.drop_state,
        output_size=size,
        truncate=0,
    )
    return decoder_step.loop(decoder, job.masks, job.packing, job.inputs, job.state, job.memories)


def _kernel(job: Job) -> tuple[Outputs, Backward]:
    tape = _Tape(job)
    return tape.forward(), tape.backward


class _Tape:
    """The loop's buffers. What depends on the inputs alone is one product before the loop."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.queries = self._buffer(job.cell.weights.weight_hh.shape[1])
        self.attended = self._buffer(sum(memory.values.shape[2] for memory in job.memories))
        self.projections = [
            DenseTape(memory.query_weight, self.queries, self._buffer(len(memory.query_weight)))
            for memory in job.memories
        ]
        self.weights = [self._buffer(memory.keys.shape[1]) for memory in job.memories]
        self.feeding = self.conditional = None
        if job.conditional:
            self.conditional = CellTape(*job.conditional, Masks(), self.attended)
        if job.feeding:
            weight, bias = job.feeding
            of_inputs, of_contexts = weight.tensor_split([job.inputs.shape[1]], 1)
            fed, previous = self._buffer(len(weight)), self._buffer(of_contexts.shape[1])
            self.cell = CellTape(*job.cell, Masks(), self._buffer(len(weight)))
            self.hoisted = DenseTape(of_inputs, job.inputs, fed, bias)
            self.feeding = DenseTape(of_contexts, previous, fed, adds=True)
        else:
            self.cell = CellTape(*job.cell, Masks(), job.inputs)
            self.hoisted = self.cell.input

    def _buffer(self, width: int) -> Tensor:
        return self.job.inputs.new_empty(self.job.packing.tokens, width)

    def forward(self) -> Outputs:
        self.hoisted.forward()
        state = copy_of(self.job.state[self.job.packing.order])
        outputs, contexts = torch.empty_like(self.queries), torch.empty_like(self.attended)
        self._call("decoder_forward", state, outputs, contexts, [None] * len(self.weights))
        return outputs, contexts

    def backward(self, d_outputs: Tensor, d_contexts: Tensor) -> list[Any]:
        job = self.job
        d_state = job.state.new_zeros(job.state.shape)
        sums = [MemoryGradients(memory) for memory in job.memories]
        self._call("decoder_backward", d_state, d_outputs, d_contexts, sums)
        gradients = (
            multiply(self.hoisted.y, self.hoisted.weight) if job.inputs.requires_grad else None,
            d_state.index_select(0, job.packing.rank),
            [
                memory.with_query_weight(query.d_weight() if query.weight.requires_grad else None)
                for memory, query in zip(sums, self.projections, strict=True)
            ],
            self._feeding_gradients(),
            (None, self.cell.gradients()),
            (None, self.conditional.gradients()) if self.conditional else None,
        )
        return [gradients + (None,) * (len(job) - len(gradients))]

    def _feeding_gradients(self) -> tuple[Tensor, Tensor] | None:
        if self.feeding is None:
            return None
        d_weight = torch.cat([self.hoisted.d_weight(), self.feeding.d_weight()], 1)
        return d_weight, self.feeding.y.sum(0)

    def _call(
        self,
        kernel: str,
        state: Tensor,
        outputs: Tensor,
        contexts: Tensor,
        sums: Sequence[MemoryGradients | None],
    ) -> None:
        job, conditional = self.job, self.conditional
        attentions = [
            structs.AttentionTape(memory=memory_struct(m, d), query=dense_struct(q), weights=w)
            for m, d, q, w in zip(job.memories, sums, self.projections, self.weights, strict=True)
        ]
        h, c = job.cell.split(state)
        arguments = structs.DecoderTape(
            packing=packing_struct(job.packing),
            order=job.packing.order.data_ptr(),
            context_size=self.attended.shape[1],
            attention_count=len(attentions),
            attentions=(structs.AttentionTape * len(attentions))(*attentions),
            feeding=dense_struct(self.feeding),
            cell_input=dense_struct(self.cell.input if self.feeding else None),
            cell=cell_struct(self.cell),
            conditional_input=dense_struct(conditional.input) if conditional else None,
            conditional=cell_struct(conditional) if conditional else None,
            queries=self.queries,
            attended=self.attended,
            fed_mask=job.masks.fed,
            context_mask=job.masks.contexts,
            output_mask=job.masks.output,
            carry_mask=job.masks.output if job.drop_state else None,
            h=h,
            c=c,
            outputs=outputs,
            contexts=contexts,
        )
        library.call(kernel, arguments)
