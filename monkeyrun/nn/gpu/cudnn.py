"""Stock cells through torch's own RNN calls, which use cuDNN on a GPU. Not yet run on one."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from monkeyrun.nn import cells
from monkeyrun.nn.cells import State, Sweep, Weights
from monkeyrun.nn.fused import Backward, Outputs, fused
from monkeyrun.nn.fused_layer import definition, paired
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.parameters import RNNParameters, empty_torch_rnn
from monkeyrun.nn.spec import Mode


def run_layer(
    mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Tensor, list[State]]:
    """As `cells.run_layer`, for the cells and options that torch.nn has, and without masks."""
    arguments = (mode, truncate, packing, inputs, sweeps)
    if not packing.tokens:
        return cells.run_layer(*arguments)
    if not torch.is_grad_enabled():
        outputs, *finals = _call(mode, packing, inputs, sweeps)
    else:
        outputs, *finals = fused(definition, _kernel, *arguments)
    return outputs, paired(finals)


def _kernel(
    mode: Mode, truncate: int, packing: Packing, inputs: Tensor, sweeps: list[Sweep]
) -> tuple[Outputs, Backward]:
    """cuDNN has no second derivative, so its graph stays inside an operation that has one."""
    inputs = _leaf(inputs)
    sweeps = [
        Sweep(Weights._make(map(_leaf, weights)), masks, State._make(map(_leaf, state)))
        for weights, masks, state in sweeps
    ]
    with torch.enable_grad():
        outputs = _call(mode, packing, inputs, sweeps)

    def backward(*d_outputs: Tensor) -> list[Any]:
        torch.autograd.backward(outputs, d_outputs)
        d_sweeps = [
            ([w if w is None else w.grad for w in weights], None, [s.grad for s in state])
            for weights, _, state in sweeps
        ]
        return [None, None, None, inputs.grad, d_sweeps]

    return tuple(output.detach() for output in outputs), backward


def _leaf(tensor: Any) -> Any:
    return tensor if tensor is None else tensor.detach().requires_grad_()


def _call(mode: Mode, packing: Packing, inputs: Tensor, sweeps: list[Sweep]) -> Outputs:
    """The outputs, then each direction's final h and c."""
    batch_sizes = torch.from_numpy(packing.offsets).diff()
    running = int(batch_sizes[0])  # cuDNN takes no empty sequence
    h, c = (torch.stack(part) for part in zip(*(sweep.state for sweep in sweeps), strict=True))
    start = [h[:, :running].contiguous(), c[:, :running].contiguous()]
    outputs, *ends = getattr(torch, mode)(
        inputs,
        batch_sizes,
        start if mode == "lstm" else start[0],
        [weight for sweep in sweeps for weight in sweep.weights if weight is not None],
        has_biases=True,
        num_layers=1,
        dropout=0.0,  # cuDNN's own dropout ignores reseeding
        train=torch.is_grad_enabled(),  # otherwise cuDNN refuses a backward pass
        bidirectional=len(sweeps) == 2,
    )
    h = torch.cat([ends[0], h[:, running:]], 1)
    if mode == "lstm":
        c = torch.cat([ends[1], c[:, running:]], 1)
    return outputs, *(part for final in zip(h, c, strict=True) for part in final)


def flatten_parameters(rnn: RNNParameters) -> None:
    """Moves each layer's weights into one buffer in cuDNN's layout, to spare a copy per call."""
    for layer in range(rnn.spec.num_layers):
        input_size = rnn.output_size if layer else rnn.input_size
        borrower = empty_torch_rnn(rnn.spec, input_size, layers=1, dropout=0.0)
        for name, _ in list(borrower.named_parameters()):
            delattr(borrower, name)  # so that skip_input's identity, no parameter, fits too
            setattr(borrower, name, getattr(rnn, name.replace("_l0", f"_l{layer}")))
        borrower.flatten_parameters()
