"""TensorFlow's eager tape, as a thin layer over `torch.autograd` that leaves `.grad` alone."""

from monkeyrun.autodiff.indexed_slices import (
    IndexedSlices,
    aggregate_indexed_slices_gradients,
    flatten_nested_indexed_slices,
)
from monkeyrun.autodiff.tape import GradientTape
from monkeyrun.autodiff.transforms import (
    gradients_function,
    implicit_grad,
    implicit_val_and_grad,
    make_vjp,
    val_and_grad_function,
)

__all__ = [
    "GradientTape",
    "IndexedSlices",
    "aggregate_indexed_slices_gradients",
    "flatten_nested_indexed_slices",
    "gradients_function",
    "implicit_grad",
    "implicit_val_and_grad",
    "make_vjp",
    "val_and_grad_function",
]
