"""Recurrent encoders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from monkeyrun.bounds import Count, Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Part, Run, once_per_batch
from monkeyrun.graph.part import Initializer, PartSettings
from monkeyrun.model.cells import Cell, cell_spec
from monkeyrun.model.sequence import EmbeddedFactorSequence, EmbeddedSequence
from monkeyrun.model.stateful import AlignedWithInput, TemporalStateful, TemporalStatefulWithOutput
from monkeyrun.nn import RNNSpec
from monkeyrun.nn.layers import Dropout, Layers, layer_norm, take_positions
from monkeyrun.nn.layout import Ragged
from monkeyrun.vocabulary import Vocabulary

Direction = Literal["forward", "backward", "bidirectional"]
LayerSpec = tuple[Size] | tuple[Size, Direction] | tuple[Size, Direction, Cell] | RNNSpec


class RecurrentLayer(nn.Module):
    """A `FusedRNN` that can also read backwards."""

    def __init__(self, input_size: int, spec: RNNSpec, direction: Direction | None = None) -> None:
        super().__init__()
        if direction == "bidirectional":
            spec = replace(spec, direction=direction)
        elif direction is not None and spec.direction == "bidirectional":
            raise UserError(f'the direction "{direction}" contradicts the bidirectional cell')
        self.direction = direction or ("bidirectional" if spec.directions == 2 else "forward")
        self.rnn = spec.build(input_size)

    def forward(self, rows: Tensor, layout: Ragged) -> tuple[list[Tensor], Tensor]:
        """Rows (tokens, input) to each layer's (tokens, size), and last states (batch, size)."""
        if self.direction == "backward":
            rows = _reverse(rows, layout)
        layers, final = self.rnn.forward_packed(rows, layout.packing)
        if self.direction == "backward":
            layers = [_reverse(own, layout) for own in layers]
        h = final[0] if isinstance(final, tuple) else final
        return layers, h[-self.rnn.spec.directions :].transpose(0, 1).flatten(1)


def _reverse(rows: Tensor, layout: Ragged) -> Tensor:
    """Each sequence backwards."""
    mirrored = layout.packing.lengths.unsqueeze(1) - 1 - torch.arange(layout.time)
    return layout.pack(take_positions(layout.unpack(rows), mirrored))


class RecurrentEncoder(AlignedWithInput, TemporalStatefulWithOutput):
    """Recurrent layers over a sequence. The output is the last layer's final state.

    A layer is `(size, direction, cell)`, by default a bidirectional `"GRU"`, or an `nn.RNNSpec`.
    """

    def __init__(
        self,
        input_sequence: TemporalStateful,
        rnn_layers: Sequence[LayerSpec],
        add_residual: bool = False,
        add_layer_norm: bool = False,
        include_final_layer_norm: bool = True,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        if not rnn_layers:
            raise UserError("rnn_layers is empty", "give a layer, such as [(256)]")
        self.input_sequence = input_sequence
        self.add_residual = add_residual
        self.dropout = Dropout(dropout)
        self.layers, self.norms = Layers[RecurrentLayer](), nn.ModuleList()
        sizes = [input_sequence.dimension]
        for spec in rnn_layers:
            layer = _build_layer(sizes[-1], spec)
            self.layers.append(layer)
            self.norms.append(layer_norm(sizes[-1]) if add_layer_norm else nn.Identity())
            sizes += [layer.rnn.output_size] * layer.rnn.spec.num_layers
        if add_residual and len(set(sizes[1:])) > 1:
            cause = f"add_residual needs layers of one width, and these have {sizes[1:]}"
            raise UserError(cause, "a bidirectional layer is twice as wide as its size")
        self.layer_sizes = sizes
        self.dimension = self.output_size = sizes[-1]
        self.final_norm = layer_norm(sizes[-1]) if include_final_layer_norm else nn.Identity()

    @once_per_batch
    def _encoded(self, run: Run) -> tuple[list[Tensor], Tensor]:
        """Each recurrent layer's rows (tokens, size), and the final state."""
        layout, outputs = self.layout(run), []
        rows = self.dropout(layout.pack(self.input_sequence.temporal_states(run)))
        if self.add_residual:
            ends = self.lengths(run).unsqueeze(1) - 1
            final = take_positions(layout.unpack(rows), ends).squeeze(1)
        for norm, layer in zip(self.norms, self.layers, strict=True):
            inputs = norm(rows)
            (*inner, rows), last = layer(inputs, layout)
            rows, last = self.dropout(rows), self.dropout(last)
            if self.add_residual and rows.shape == inputs.shape:
                rows, last = inputs + rows, final + last
            final = last
            outputs += [*inner, rows]
        return [*outputs[:-1], self.final_norm(rows)], self.final_norm(final)

    @once_per_batch
    def layer_states(self, run: Run, index: int) -> Tensor:
        if index == 0:
            return self.input_sequence.temporal_states(run)
        return self.layout(run).unpack(self._encoded(run)[0][index - 1])

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self.layout(run).unpack(self._encoded(run)[0][-1])

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self._encoded(run)[1]


def _build_layer(input_size: int, spec: LayerSpec) -> RecurrentLayer:
    if isinstance(spec, RNNSpec):
        return RecurrentLayer(input_size, spec)
    direction = spec[1] if len(spec) > 1 else "bidirectional"
    cell = spec[2] if len(spec) > 2 else "GRU"
    return RecurrentLayer(input_size, cell_spec(cell, spec[0]), direction)


def _one_layer(size: int | None, cell: Cell, direction: Direction | None) -> list[LayerSpec]:
    spec = cell_spec(cell, size)
    if direction is None and isinstance(cell, RNNSpec):
        return [spec]
    return [(spec.num_units, direction or "bidirectional", spec)]


class _WithOwnInput(RecurrentEncoder):
    def inner_parts(self) -> dict[str, Part]:
        return {"input": self.input_sequence}


class SentenceEncoder(_WithOwnInput):
    """Embeddings, in a part named `<name>_input`, and one recurrent layer over them.

    The layer is bidirectional by default. An `nn.RNNSpec` as `rnn_cell` brings its own size and
    direction.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        data_id: str,
        embedding_size: Size,
        rnn_size: Size | None = None,
        rnn_cell: Cell = "GRU",
        rnn_direction: Direction | None = None,
        add_residual: bool = False,
        add_layer_norm: bool = False,
        max_input_len: Count | None = None,
        dropout: Rate = 0.0,
        embedding_initializer: Initializer | None = None,
        include_final_layer_norm: bool = True,
        sparse_gradients: bool = False,
    ) -> None:
        sequence = EmbeddedSequence(
            vocabulary, data_id, embedding_size, max_input_len, sparse_gradients=sparse_gradients
        )
        if embedding_initializer is not None:
            sequence.settings = PartSettings(initializers=[("*", embedding_initializer)])
        layers = _one_layer(rnn_size, rnn_cell, rnn_direction)
        super().__init__(
            sequence, layers, add_residual, add_layer_norm, include_final_layer_norm, dropout
        )


class FactoredEncoder(_WithOwnInput):
    """A `SentenceEncoder` of several aligned series."""

    def __init__(
        self,
        vocabularies: Sequence[Vocabulary],
        data_ids: Sequence[str],
        embedding_sizes: Sequence[Size],
        rnn_size: Size | None = None,
        rnn_cell: Cell = "GRU",
        rnn_direction: Direction | None = None,
        add_residual: bool = False,
        add_layer_norm: bool = False,
        max_input_len: Count | None = None,
        dropout: Rate = 0.0,
        input_initializers: Sequence[tuple[str, Initializer]] | None = None,
        include_final_layer_norm: bool = True,
        sparse_gradients: bool = False,
    ) -> None:
        sequence = EmbeddedFactorSequence(
            vocabularies,
            data_ids,
            embedding_sizes,
            max_input_len,
            sparse_gradients=sparse_gradients,
        )
        sequence.settings = PartSettings(initializers=input_initializers)
        layers = _one_layer(rnn_size, rnn_cell, rnn_direction)
        super().__init__(
            sequence, layers, add_residual, add_layer_norm, include_final_layer_norm, dropout
        )
