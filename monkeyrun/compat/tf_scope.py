"""TensorFlow's variable scopes, and how the layers in them become ours."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from monkeyrun.errors import Location, UserError
from monkeyrun.graph import Part
from monkeyrun.nn import FusedRNN
from monkeyrun.nn.layers import MLP
from monkeyrun.nn.transformer import FeedForward, MultiHead

CELL_SCOPES = {"gru_reset_before": "OrthoGRUCell", "gru": "nematus_gru_cell", "lstm": "lstm_cell"}


@dataclass
class Conversion:
    """A checkpoint's `variables`, the `keys` of the model's tensors, and the progress so far.

    A tensor that several parts share has only one key, at its owner.
    """

    where: Location
    variables: dict[str, Tensor]
    keys: dict[Part, set[str]]
    tensors: dict[str, Tensor] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    absent: dict[str, None] = field(default_factory=dict)
    advice: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    """The variables under `path`, as the source of some tensors of `part`."""

    conversion: Conversion
    part: Part
    path: str

    @classmethod
    def of(cls, conversion: Conversion, part: Part) -> Scope:
        """A part's own scope, which is that of the part that it reuses."""
        owner = part
        while owner.settings.reuse is not None:
            owner = owner.settings.reuse
        return cls(conversion, part, owner.name)

    def __truediv__(self, name: str) -> Scope:
        return replace(self, path=f"{self.path}/{name}")

    def exists(self) -> bool:
        """Whether this is a variable, or has any."""
        return any(f"{name}/".startswith(f"{self.path}/") for name in self.conversion.variables)

    def first(self, *names: str) -> Scope:
        """The first of the inner scopes that exists, or else the first."""
        return next((self / name for name in names if (self / name).exists()), self / names[0])

    def discard(self, *names: str) -> None:
        """Drops variables that have no effect on any result."""
        self.conversion.used.update(f"{self.path}/{name}" for name in names)

    def advise(self, sentence: str) -> None:
        """Explains an error that is bound to follow."""
        self.conversion.advice[f"{self.part.name} {sentence}"] = None

    def refusal(self, cause: str, fix: str) -> UserError:
        """For variables that would fit, and yet mean something else."""
        return UserError(f"{self.part.name} {cause}", fix, where=self.conversion.where)

    def put(
        self, module: nn.Module, name: str, convert: Callable[..., Tensor], *sources: str
    ) -> None:
        """Makes the tensor `name` of `module` from the variables `sources`, if the part owns it.

        A wrong size is passed on, for the loader to report.
        """
        conversion = self.conversion
        prefix = next(n for n, m in self.part.named_modules(prefix=self.part.name) if m is module)
        key, paths = f"{prefix}.{name}", [f"{self.path}/{source}" for source in sources]
        if key not in conversion.keys[self.part] or key in conversion.tensors:
            return
        if absent := [path for path in paths if path not in conversion.variables]:
            conversion.absent |= dict.fromkeys(absent)
            return
        try:
            conversion.tensors[key] = convert(*(conversion.variables[path] for path in paths))
        except (RuntimeError, IndexError):
            self.advise(f"cannot make {key} of {' and '.join(paths)}, whose shape is another")
        else:
            conversion.used.update(paths)

    def copy(self, module: nn.Module, **sources: str) -> None:
        """Tensors that keep their layout."""
        for name, source in sources.items():
            self.put(module, name, lambda variable: variable, source)

    def dense(self, layer: nn.Module | None, kernel: str = "kernel", bias: str = "bias") -> None:
        """A kernel (input, output), or one of a 1x1 convolution. An absent layer takes nothing."""
        if layer is not None:
            self.put(layer, "weight", lambda k: k.flatten(0, -2).t(), kernel)
            self.copy(layer, bias=bias)

    def joined_dense(self, layer: nn.Module, kernels: list[str], biases: list[str]) -> None:
        """A sum of dense layers is one layer on their inputs side by side."""
        self.put(layer, "weight", lambda *all_kernels: torch.cat(all_kernels).t(), *kernels)
        self.put(layer, "bias", lambda *all_biases: torch.stack(all_biases).sum(0), *biases)

    def convolution(self, layer: nn.Module, kernel: str = "kernel", bias: str = "bias") -> None:
        """(*window, input, output) to (output, input, *window)."""
        self.put(layer, "weight", lambda k: k.movedim((-1, -2), (0, 1)), kernel)
        self.copy(layer, bias=bias)

    def mlp(self, mlp: MLP) -> None:
        for index, layer in enumerate(mlp.layers):
            (self / f"mlp_layer_{index}").dense(layer)

    def layer_norm(self, norm: nn.Module) -> None:
        (self / "LayerNorm").copy(norm, weight="gamma", bias="beta")

    def batch_norm(self, norm: nn.Module) -> None:
        scope = self / "batch_normalization"
        scope.copy(norm, weight="gamma", bias="beta")
        scope.copy(norm, running_mean="moving_mean", running_var="moving_variance")
        scope.put(norm, "num_batches_tracked", lambda _: torch.tensor(0), "moving_mean")

    def multi_head(self, attention: MultiHead) -> None:
        (self / "query_proj").dense(attention.query)
        (self / "keys_proj").dense(attention.key)
        (self / "vals_proj").dense(attention.value)
        (self / "output_proj").dense(attention.output)

    def feed_forward(self, layer: FeedForward) -> None:
        self.layer_norm(layer.norm)
        (self / "hidden_state").dense(layer.hidden)
        (self / "output").dense(layer.output)

    def rnn(self, rnn: FusedRNN, direction: str = "forward") -> None:
        """One direction, from the cell that has its usual name in this scope."""
        if rnn.spec.rnn_mode in CELL_SCOPES:
            (self / CELL_SCOPES[rnn.spec.rnn_mode]).cell(rnn, direction)

    def cell(self, rnn: FusedRNN, direction: str = "forward", *, second: bool = False) -> None:
        """One direction. The `second` cell of Nematus' conditional GRU has its bias elsewhere."""
        if rnn.spec.rnn_mode == "lstm":
            _Gates(self, rnn, direction, "igfo").joint()
            return
        for name, letters in (("gates", "rz"), ("candidate", "n")):
            gates = _Gates(self / name, rnn, direction, letters)
            if rnn.spec.rnn_mode == "gru":
                gates.separate(bias_on_state=second)
            else:
                gates.joint()


@dataclass(frozen=True)
class _Gates:
    """Gates that lie side by side in one variable, with our `letters` in TensorFlow's order."""

    scope: Scope
    rnn: FusedRNN
    direction: str
    letters: str

    def joint(self) -> None:
        """One dense layer on [input; state]."""

        def sides(kernel: Tensor) -> tuple[Tensor, ...]:
            units = kernel.shape[1] // len(self.letters)
            return kernel.t().tensor_split([-units], 1)

        self._split("input_weight", "kernel", lambda kernel: sides(kernel)[0])
        self._split("recurrent_weight", "kernel", lambda kernel: sides(kernel)[1])
        self._split("input_bias", "bias", self._with_forget_bias)
        self._split("recurrent_bias", "bias", torch.zeros_like)

    def separate(self, bias_on_state: bool) -> None:
        """One dense layer on the input and one on the state, of which one has a bias."""
        self._split("input_weight", "input_proj/kernel", Tensor.t)
        self._split("recurrent_weight", "state_proj/kernel", Tensor.t)
        bias = "state_proj/bias" if bias_on_state else "input_proj/bias"
        self._split("input_bias", bias, torch.zeros_like if bias_on_state else torch.clone)
        self._split("recurrent_bias", bias, torch.clone if bias_on_state else torch.zeros_like)
        self.scope.discard("kernel", "bias")

    def _with_forget_bias(self, bias: Tensor) -> Tensor:
        """TensorFlow adds the forget gate's 1 at each step, and does not store it."""
        blocks = zip(self.letters, bias.tensor_split(len(self.letters)), strict=True)
        return torch.cat([block + 1 if letter == "f" else block for letter, block in blocks])

    def _split(self, role: str, source: str, stacked: Callable[[Tensor], Tensor]) -> None:
        for index, letter in enumerate(self.letters):

            def gate(variable: Tensor, index: int = index) -> Tensor:
                return stacked(variable).tensor_split(len(self.letters))[index]

            self.scope.put(self.rnn, f"l0.{self.direction}.{role}.{letter}", gate, source)
