"""The two ways of choosing a recurrent cell in an INI: by its name, or by an `nn.RNNSpec`."""

from typing import Literal

from monkeyrun.errors import UserError
from monkeyrun.nn.spec import Mode, RNNSpec

CellName = Literal["GRU", "NematusGRU", "LSTM"]
Cell = CellName | RNNSpec

_MODES: dict[CellName, Mode] = {"GRU": "gru_reset_before", "NematusGRU": "gru", "LSTM": "lstm"}


def cell_spec(cell: Cell, size: int | None) -> RNNSpec:
    """A name needs the size. A specification has its own, with which `size` must agree."""
    if not isinstance(cell, RNNSpec):
        if size is None:
            raise UserError("lacks the key rnn_size", "add it, or give an nn.RNNSpec as rnn_cell")
        return RNNSpec(size, _MODES[cell])
    if size not in (None, cell.num_units):
        cause = f"the size {size} contradicts num_units={cell.num_units} of the cell"
        raise UserError(cause, "make them equal", key="rnn_size")
    return cell
