"""A recurrent network that runs a whole sequence as one operation."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from monkeyrun.nn import backends
from monkeyrun.nn.cells import Masks, State, Sweep, scale
from monkeyrun.nn.checks import check_tensor
from monkeyrun.nn.dropout import draw_mask, global_seed
from monkeyrun.nn.gpu import cudnn
from monkeyrun.nn.packing import Packing
from monkeyrun.nn.parameters import RNNParameters, beyond_torch
from monkeyrun.nn.precision import precision_of
from monkeyrun.nn.spec import Backend, Direction, InputMode, Mode, RNNSpec

TorchState = Tensor | tuple[Tensor, Tensor]
Step = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]

_OPTIONS = frozenset(field.name for field in fields(RNNSpec))


class FusedRNN(RNNParameters):
    """Plain, LSTM and GRU layers over ragged batches. `docs/fused-rnn.md` defines the options."""

    stream_position: Tensor

    def __init__(
        self,
        input_size: int,
        num_units: int,
        rnn_mode: Mode = "lstm",
        num_layers: int = 1,
        direction: Direction = "unidirectional",
        input_mode: InputMode = "linear_input",
        num_proj: int = 0,
        dropout: float = 0.0,
        seed: int = 0,
        seed2: int = 0,
        layer_norm: bool = False,
        recurrent_dropout: float = 0.0,
        zoneout: float = 0.0,
        truncate: int = 0,
        backend: Backend = "auto",
    ) -> None:
        spec = RNNSpec(
            num_units, rnn_mode, num_layers, direction, input_mode, num_proj, dropout, seed, seed2,
            layer_norm, recurrent_dropout, zoneout, truncate, backend,
        )  # fmt: skip
        super().__init__(input_size, spec)
        backends.check_options(spec)
        self._c_size = num_units if rnn_mode == "lstm" else 0
        self.state_size = num_layers * (spec.h_size + self._c_size)
        if seed or seed2:
            self.register_buffer("stream_position", torch.zeros((), dtype=torch.int64))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.spec, name) if name in _OPTIONS else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OPTIONS:
            raise AttributeError(f"{name} is fixed when a FusedRNN is made")
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Moving to a device gives each weight new memory, so cuDNN's buffer is made again."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self._like.is_cuda and not beyond_torch(self.spec):
            cudnn.flatten_parameters(self)
        return self

    @classmethod
    def from_torch(cls, module: nn.RNNBase, backend: Backend = "auto") -> Self:
        """A copy of an `nn.RNN`, `nn.LSTM` or `nn.GRU`. It is batch-first, whatever that was."""
        if not isinstance(module, nn.RNNBase):
            raise TypeError(f"expected an nn.RNN, nn.LSTM or nn.GRU, got {type(module).__name__}")
        mode: Any = module.mode.lower()
        rnn = cls(
            module.input_size,
            module.hidden_size,
            mode,
            module.num_layers,
            "bidirectional" if module.bidirectional else "unidirectional",
            num_proj=module.proj_size,
            dropout=module.dropout,
            backend=backend,
        ).to(next(module.parameters()))
        for name, parameter in rnn.named_parameters():
            absent = torch.zeros(())  # a module made with bias=False
            parameter.detach().copy_(getattr(module, name, absent).detach())
        return rnn.train(module.training)

    def backend_name(self, device: torch.device | str) -> str:
        """The back end that serves this network on that device, such as "native (AVX2)"."""
        return backends.choose(self.spec, torch.device(device), self._like.dtype).name

    def forward(
        self,
        inputs: Tensor,
        lengths: Tensor | Sequence[int] | None = None,
        state: TorchState | None = None,
    ) -> tuple[Tensor, TorchState]:
        """Inputs (batch, time, input) to outputs (batch, time, output), zero at padding.

        The state and the final state are (layers * directions, batch, size), a pair for an LSTM.
        """
        with precision_of(self._like) as cast:
            check_tensor("inputs", cast(inputs), ("batch", "time", self.input_size), self._like)
        batch, time, _ = inputs.shape
        packing = Packing(_checked_lengths(lengths, batch, time), inputs.device)
        layers, final = self.forward_packed(packing.pack(inputs), packing, state)
        return packing.unpack(layers[-1], time), final

    def forward_packed(
        self, inputs: Tensor, packing: Packing, state: TorchState | None = None
    ) -> tuple[list[Tensor], TorchState]:
        """`forward` from packed inputs (tokens, input) to each layer's outputs (tokens, output)."""
        with precision_of(self._like) as cast:
            inputs = cast(inputs)
            check_tensor("inputs", inputs, (packing.tokens, self.input_size), self._like)
            outputs, finals = self._run(inputs, packing, self._initial_states(state, packing, cast))
            h, c = (torch.stack(part) for part in zip(*finals, strict=True))
            h, c = h.index_select(1, packing.rank), c.index_select(1, packing.rank)
            return outputs, (h, c) if self._c_size else h

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One time step: (batch, input) and (batch, state_size) to the output and a new state."""
        return self._step(None, inputs, state)

    def stepper(self, batch: int) -> Step:
        """`step` with recurrent dropout's masks held. Sequences may leave from the last row."""
        return partial(self._step, self._recurrent_masks(batch))

    def run_packed(
        self, inputs: Tensor, packing: Packing, state: Tensor, carry: Tensor | None = None
    ) -> Tensor:
        """All steps at once: packed (tokens, input) to (tokens, output), from a state of `step`.

        `carry` (tokens, output) scales the last layer's h on its way to the next step.
        """
        self.check_step(state, packing.batch)
        check_tensor("inputs", inputs, (packing.tokens, self.input_size), self._like)
        if carry is not None:
            check_tensor("carry", carry, (packing.tokens, self.output_size), self._like)
        states = self._split(state.index_select(0, packing.order))
        return self._run(inputs, packing, states, carry)[0][-1]

    def state_from(self, h: Tensor) -> Tensor:
        """A state for `step` in which every layer's h and c start at `h` (batch, num_units)."""
        layers = self.spec.num_layers
        parts = [h[:, : self.spec.h_size]] * layers + ([h] * layers if self._c_size else [])
        return torch.cat(parts, 1) if len(parts) > 1 else h

    def with_output(self, state: Tensor, output: Tensor) -> Tensor:
        """A state of `step` with the last layer's h replaced."""
        if self.state_size == self.output_size:
            return output
        end = self.spec.num_layers * self.output_size
        return torch.cat([state[:, : end - self.output_size], output, state[:, end:]], 1)

    def check_step(self, state: Tensor, batch: int) -> None:
        """Raises unless a decoder can run this network from this state."""
        if self.spec.directions != 1:
            raise ValueError("a bidirectional RNN cannot run one step at a time")
        check_tensor("state", state, (batch, self.state_size), self._like)

    def _step(
        self, held: list[Tensor | None] | None, inputs: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        with precision_of(self._like) as cast:
            inputs, state = cast(inputs), cast(state)
            check_tensor("inputs", inputs, ("batch", self.input_size), self._like)
            batch = len(inputs)
            self.check_step(state, batch)
            backend = backends.choose(self.spec, inputs.device, inputs.dtype)
            held = held or self._recurrent_masks(batch)
            states = self._split(state)
            for layer, recurrent in enumerate(held):
                masks = self._masks(recurrent if recurrent is None else recurrent[:batch], batch)
                sweep = Sweep(self.weights(layer), masks, states[layer])
                inputs = self._drop_between(inputs, layer)
                inputs, states[layer] = backend.step(self.spec.rnn_mode, inputs, sweep)
            parts = [s.h for s in states] + [s.c for s in states if self._c_size]
            return inputs, torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def _run(
        self, inputs: Tensor, packing: Packing, states: list[State], carry: Tensor | None = None
    ) -> tuple[list[Tensor], list[State]]:
        spec = self.spec
        backend = backends.choose(spec, inputs.device, inputs.dtype, carry is not None)
        recurrent = self._recurrent_masks(packing.batch)
        outputs: list[Tensor] = []
        finals: list[State] = []
        for layer in range(spec.num_layers):
            sweeps = []
            for direction in range(spec.directions):
                block = layer * spec.directions + direction
                masks = self._masks(recurrent[block], packing.tokens)
                masks = masks._replace(carry=carry if layer == spec.num_layers - 1 else None)
                sweeps.append(Sweep(self.weights(layer, direction), masks, states[block]))
            inputs = self._drop_between(inputs, layer)
            inputs, final = backend.run_layer(spec.rnn_mode, spec.truncate, packing, inputs, sweeps)
            outputs.append(inputs)
            finals += final
        return outputs, finals

    def _initial_states(
        self, state: TorchState | None, packing: Packing, cast: Callable[[Tensor], Tensor]
    ) -> list[State]:
        """One state per layer and direction, sorted by length."""
        blocks = self.spec.num_layers * self.spec.directions
        shapes = [(blocks, packing.batch, size) for size in (self.spec.h_size, self._c_size)]
        parts = [self._like.new_zeros(shape) for shape in shapes]
        if state is not None:
            given = [state] if isinstance(state, Tensor) else list(state)
            if len(given) != (2 if self._c_size else 1):
                expected = "a pair (h, c)" if self._c_size else "one tensor"
                raise ValueError(f"the state of {self.spec.rnn_mode} must be {expected}")
            for index, part in enumerate(map(cast, given)):
                check_tensor(f"state {'hc'[index]}", part, shapes[index], self._like)
                parts[index] = part.index_select(1, packing.order)
        return [State(h, c) for h, c in zip(*parts, strict=True)]

    def _split(self, state: Tensor) -> list[State]:
        layers = self.spec.num_layers
        parts = state.split_with_sizes([self.spec.h_size] * layers + [self._c_size] * layers, 1)
        return [State(parts[layer], parts[layers + layer]) for layer in range(layers)]

    def _drop_between(self, inputs: Tensor, layer: int) -> Tensor:
        return scale(inputs, self._mask(inputs.shape, self.spec.dropout if layer else 0))

    def _recurrent_masks(self, batch: int) -> list[Tensor | None]:
        spec = self.spec
        blocks = range(spec.num_layers * spec.directions)
        return [self._mask((batch, spec.h_size), spec.recurrent_dropout) for _ in blocks]

    def _masks(self, recurrent: Tensor | None, tokens: int) -> Masks:
        sizes = (self.spec.h_size, self._c_size)
        return Masks(recurrent, *(self._zoneout_mask(tokens, size) for size in sizes))

    def _zoneout_mask(self, tokens: int, size: int) -> Tensor | None:
        rate = self.spec.zoneout
        if not (rate and size):
            return None
        renewed = self._mask((tokens, size), rate)
        if renewed is None:  # evaluation takes the expectation
            return self._like.new_full((size,), rate).expand(tokens, size)
        return (renewed == 0).to(renewed.dtype)

    def _mask(self, shape: Sequence[int], rate: float) -> Tensor | None:
        return draw_mask(shape, rate, self._like, self._seed()) if self.training and rate else None

    def _seed(self) -> int:
        if not (self.spec.seed or self.spec.seed2):
            return global_seed()
        position = int(self.stream_position.add_(1))
        return random.Random(f"{self.spec.seed} {self.spec.seed2} {position}").getrandbits(63)

    @property
    def _like(self) -> Tensor:
        """A tensor with the network's dtype and device."""
        weight: Tensor = self.weight_hh_l0
        return weight


def _checked_lengths(lengths: Tensor | Sequence[int] | None, batch: int, time: int) -> Tensor:
    if lengths is None:
        return torch.full((batch,), time)
    lengths = torch.as_tensor(lengths, device="cpu")
    if lengths.shape != (batch,):
        raise ValueError(f"lengths has shape {tuple(lengths.shape)}, not ({batch},)")
    if batch and (lengths.is_floating_point() or lengths.dtype == torch.bool):
        raise ValueError(f"lengths must be integers, not {lengths.dtype}")
    if batch and (longest := int(lengths.max())) > time:
        raise ValueError(f"lengths has {longest}, but the inputs have only {time} time steps")
    return lengths.long()
