"""The kernels' arguments, field for field as in the C++ headers, which say what each is."""

from __future__ import annotations

import ctypes
from ctypes import c_double, c_int64, c_void_p
from typing import Any

import torch
from torch import Tensor


class Struct(ctypes.Structure):
    """Takes a tensor where a field is a `Matrix`. A field that is None or left out is zero."""

    def __init__(self, **fields: Any) -> None:
        for name, value in fields.items():
            if value is not None:
                setattr(self, name, _matrix(value) if isinstance(value, Tensor) else value)


def _fields(*groups: tuple[type, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Matrix(ctypes.Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "stride"))


def _matrix(tensor: Tensor) -> tuple[int, int]:
    """A `Matrix`'s fields. A vector becomes a repeated row, and leading dimensions are joined."""
    if not tensor.numel():
        return 0, 0
    if tensor.ndim > 2:
        tensor = tensor.view(-1, tensor.shape[-1])
    strides = tensor.stride()
    adjacent = strides[-1] == 1 or tensor.shape[-1] == 1
    if not (adjacent and tensor.is_cpu and tensor.dtype is torch.float32):
        raise ValueError("the compiled kernels take rows of consecutive float32 on the CPU")
    return tensor.data_ptr(), strides[0] if len(strides) == 2 else 0


class Factor(ctypes.Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "stride depth_stride"))


class Product(Struct):
    _fields_ = _fields((Factor, "left right"), (Matrix, "to base"), (c_int64, "rows columns depth"))


class Packing(Struct):
    _fields_ = _fields((c_void_p, "offsets"), (c_int64, "steps batch"))


class DenseTape(Struct):
    _fields_ = _fields(
        (Matrix, "weight"),
        (c_int64, "inputs outputs"),
        (Matrix, "x y bias"),
        (c_int64, "adds"),
        (Matrix, "gain"),
        (c_int64, "group"),
        (Matrix, "normalized inverse_deviations d_product"),
    )


class CellTape(Struct):
    _fields_ = _fields(
        (c_int64, "mode units h_size"),
        (DenseTape, "recurrent second"),
        (Matrix, "gates previous_h previous_c recurrent_mask zoneout_h zoneout_c carry"),
    )


class Sweep(Struct):
    _fields_ = _fields((CellTape, "cell"), (Matrix, "h c outputs"))


class Layer(Struct):
    _fields_ = _fields(
        (Packing, "packing"), (c_int64, "truncate directions"), (Sweep * 2, "sweeps")
    )


class Memory(Struct):
    _fields_ = _fields(
        (c_int64, "source key_size value_size"),
        (Matrix, "keys values mask score_weight d_keys d_values d_score_weight"),
    )


class Attention(Struct):
    _fields_ = _fields(
        (Memory, "memory"),
        (c_int64, "batch count"),
        (Matrix, "projected weights contexts d_weights"),
    )


class AttentionTape(Struct):
    _fields_ = _fields((Memory, "memory"), (DenseTape, "query"), (Matrix, "weights"))


class DecoderTape(Struct):
    _fields_ = _fields(
        (Packing, "packing"),
        (c_void_p, "order"),
        (c_int64, "context_size attention_count"),
        (ctypes.POINTER(AttentionTape), "attentions"),
        (DenseTape, "feeding cell_input"),
        (CellTape, "cell"),
        (DenseTape, "conditional_input"),
        (CellTape, "conditional"),
        (Matrix, "queries attended fed_mask context_mask output_mask carry_mask"),
        (Matrix, "h c outputs contexts"),
    )


class CrossEntropy(Struct):
    _fields_ = _fields(
        (Matrix, "logits"),
        (c_void_p, "targets"),
        (Matrix, "losses"),
        (c_int64, "tokens classes"),
        (c_double, "smoothing"),
    )


class DropoutMask(Struct):
    _fields_ = _fields((Matrix, "mask"), (c_int64, "size seed"), (c_double, "rate"))
