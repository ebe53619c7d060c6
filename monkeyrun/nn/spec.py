"""The options of a recurrent network."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal, get_args

from monkeyrun.errors import UserError, suggest

if TYPE_CHECKING:
    from monkeyrun.nn.rnn import FusedRNN

Mode = Literal["rnn_tanh", "rnn_relu", "lstm", "gru", "gru_reset_before"]
Direction = Literal["unidirectional", "bidirectional"]
InputMode = Literal["linear_input", "skip_input", "auto_select"]
Backend = Literal["auto", "native", "cudnn", "triton", "torch"]

# One letter a gate, in the order of cuDNN and torch.nn.
GATES: dict[Mode, str] = {
    "rnn_tanh": "h",
    "rnn_relu": "h",
    "lstm": "ifgo",
    "gru": "rzn",
    "gru_reset_before": "rzn",
}


@dataclass(frozen=True)
class RNNSpec:
    """A `FusedRNN` whose input size is not known yet. `docs/fused-rnn.md` defines the options."""

    num_units: int
    rnn_mode: Mode = "lstm"
    num_layers: int = 1
    direction: Direction = "unidirectional"
    input_mode: InputMode = "linear_input"
    num_proj: int = 0
    dropout: float = 0.0
    seed: int = 0
    seed2: int = 0
    layer_norm: bool = False
    recurrent_dropout: float = 0.0
    zoneout: float = 0.0
    truncate: int = 0
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        _check_choice("rnn_mode", self.rnn_mode, Mode)
        _check_choice("direction", self.direction, Direction)
        _check_choice("input_mode", self.input_mode, InputMode)
        _check_choice("backend", self.backend, Backend)
        for key, least in {"num_units": 1, "num_layers": 1, "num_proj": 0, "truncate": 0}.items():
            check_size(key, getattr(self, key), least)
        for key in ("dropout", "recurrent_dropout", "zoneout"):
            rate = getattr(self, key)
            if not isinstance(rate, Real) or not 0 <= float(rate) < 1:
                raise UserError(f"{key} must be at least 0 and below 1, not {rate!r}", key=key)
        if self.num_proj and self.rnn_mode != "lstm":
            cause = f"only an LSTM has a projection, and this is a {self.rnn_mode}"
            raise UserError(cause, 'remove num_proj, or use rnn_mode="lstm"', key="num_proj")
        if self.num_proj > self.num_units:
            cause = f"num_proj={self.num_proj} is above num_units={self.num_units}"
            raise UserError(cause, "project to fewer units than the cell has", key="num_proj")

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def h_size(self) -> int:
        """The width of h, which is also one direction's output."""
        return self.num_proj or self.num_units

    def skips_input(self, input_size: int) -> bool:
        """Whether the first layer's input matrices are fixed to the identity."""
        if self.input_mode == "skip_input" and input_size != self.num_units:
            raise UserError(
                f"skip_input needs inputs as wide as num_units={self.num_units}, not {input_size}",
                'make the two equal, or use input_mode="linear_input"',
                key="input_mode",
            )
        return self.input_mode != "linear_input" and input_size == self.num_units

    def build(self, input_size: int) -> FusedRNN:
        from monkeyrun.nn.rnn import FusedRNN

        return FusedRNN(input_size, **asdict(self))


def check_size(key: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UserError(f"{key} must be an integer of at least {least}, not {value!r}", key=key)


def _check_choice(key: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise UserError(f"unknown {key} {value!r}", suggest(str(value), get_args(choices)), key=key)
