"""A recurrent layer's time loop in C++."""

from __future__ import annotations

from typing import get_args

from monkeyrun.nn.cell_tape import CellTape, DenseTape
from monkeyrun.nn.fused_layer import Track
from monkeyrun.nn.native import library, structs
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.spec import Mode


def time_loop(packing: Packing, tracks: list[Track], truncate: int, backward: bool) -> None:
    job = structs.Layer(packing=packing_struct(packing), truncate=truncate, directions=len(tracks))
    for index, (tape, (h, c), outputs) in enumerate(tracks):
        job.sweeps[index] = structs.Sweep(cell=cell_struct(tape), h=h, c=c, outputs=outputs)
    library.call("layer_backward" if backward else "layer_forward", job)


def packing_struct(packing: Packing) -> structs.Packing:
    offsets = packing.offsets.ctypes.data
    return structs.Packing(offsets=offsets, steps=packing.steps, batch=packing.batch)


def dense_struct(dense: DenseTape | None) -> structs.DenseTape | None:
    if dense is None:
        return None
    outputs, inputs = dense.weight.shape
    names = ["weight", "x", "y", "bias", "adds"]
    if dense.gain is not None:
        names += ["gain", "group", "normalized", "inverse_deviations", "d_product"]
    return structs.DenseTape(
        inputs=inputs, outputs=outputs, **{n: getattr(dense, n) for n in names}
    )


def cell_struct(tape: CellTape) -> structs.CellTape:
    return structs.CellTape(
        mode=get_args(Mode).index(tape.mode),
        units=tape.units,
        h_size=tape.h_size,
        recurrent=dense_struct(tape.recurrent),
        second=dense_struct(tape.second),
        gates=tape.gates,
        previous_h=tape.previous_h,
        previous_c=tape.previous_c,
        recurrent_mask=tape.masks.recurrent,
        zoneout_h=tape.masks.zoneout_h,
        zoneout_c=tape.masks.zoneout_c,
        carry=tape.masks.carry,
    )
