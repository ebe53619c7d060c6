"""Makes one autograd operation of a kernel and the torch ops that define it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from monkeyrun.nn.nested import map_tensors, tensors_in
from monkeyrun.nn.precision import precision_of

# Takes the outputs' gradients, and returns a gradient for each argument, nested as they are. None
# stands for a whole part that has none. It is called once, so it may overwrite what it has kept.
Backward = Callable[..., Sequence[Any]]
Outputs = tuple[Tensor, ...]
Kernel = Callable[..., tuple[Outputs, Backward]]


def fused(definition: Callable[..., Outputs], kernel: Kernel, *arguments: Any) -> Outputs:
    """`definition(*arguments)`, computed by the kernel. Tensors may be nested in tuples and lists.

    A kernel's backward pass is opaque to autograd. So where that pass must itself be
    differentiated or vectorised, the gradients come from the definition, on the same arguments.
    A kernel must not keep its outputs for the backward pass, since the caller may change them.
    """
    if not torch.is_grad_enabled():
        return kernel(*map_tensors(_with_dense_rows, arguments))[0]
    tensors = [_with_dense_rows(tensor) for tensor in tensors_in(arguments)]
    layout = map_tensors(lambda _: _PLACEHOLDER, arguments)
    outputs: Outputs = _Fused.apply(_Call(definition, kernel, layout), *tensors)  # type: ignore[no-untyped-call]
    return outputs


_PLACEHOLDER = torch.empty(0)


class _Call(NamedTuple):
    definition: Callable[..., Outputs]
    kernel: Kernel
    layout: Any  # the arguments, without their tensors

    def arguments(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return map_tensors(lambda _: next(remaining), self.layout)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Tensor) -> Outputs:
        ctx.call = call
        ctx.save_for_backward(*tensors)
        outputs, ctx.go_back = call.kernel(*call.arguments(tensors))
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        call, tensors = ctx.call, ctx.saved_tensors
        go_back, ctx.go_back = ctx.go_back, None
        vectorised = not all(map(torch._C._has_storage, d_outputs))
        with precision_of(d_outputs[0]):
            if torch.is_grad_enabled() or vectorised:
                return None, *_by_definition(call, tensors, d_outputs)
            if go_back is None:  # a retained graph, on its second pass
                _, go_back = call.kernel(*call.arguments(tensors))
            return None, *_matching(call.layout, go_back(*map(_with_dense_rows, d_outputs)))


def _by_definition(
    call: _Call, tensors: Sequence[Tensor], d_outputs: Outputs
) -> list[Tensor | None]:
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Aliases keep the derivatives partial when one argument was computed from another.
        aliases = [tensor.view_as(tensor) for tensor in tensors]
        outputs = call.definition(*call.arguments(aliases))
    reached = [index for index, output in enumerate(outputs) if output.requires_grad]
    gradients = iter(
        torch.autograd.grad(
            [outputs[index] for index in reached],
            [alias for alias in aliases if alias.requires_grad],
            [d_outputs[index] for index in reached],
            create_graph=create_graph,
            materialize_grads=True,
        )
    )
    return [next(gradients) if alias.requires_grad else None for alias in aliases]


def _with_dense_rows(tensor: Tensor) -> Tensor:
    """Kernels take a matrix with any stride between its rows, and all else contiguous."""
    return tensor if tensor.stride()[1:] == (1,) else tensor.contiguous()


def _matching(tree: Any, gradients: Any) -> list[Tensor | None]:
    """A gradient for each of the tree's tensors."""
    if gradients is None or not isinstance(tree, (tuple, list)):
        return [gradients] * len(tensors_in(tree))
    return [leaf for pair in zip(tree, gradients, strict=True) for leaf in _matching(*pair)]
