"""Dot-product attention for a recurrent decoder."""

from typing import Any

from torch import Tensor

from monkeyrun.attention.base_attention import Attended, BaseAttention, Query
from monkeyrun.bounds import Rate, Size
from monkeyrun.errors import UserError
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.stateful import Attendable, as_sequence, own_positions
from monkeyrun.nn.layout import Regular
from monkeyrun.nn.transformer import KeysValues, MultiHead


class MultiHeadAttention(BaseAttention):
    """The Transformer's attention. Keys, values and the decoder's state must be equally wide.

    `dropout` acts on the weights. The values are by default the keys.
    """

    def __init__(
        self,
        n_heads: Size,
        keys_encoder: Attendable,
        values_encoder: Attendable | None = None,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__()
        self.keys_encoder = keys_encoder
        self.values_encoder = values_encoder or keys_encoder
        self.context_size = self.values_encoder.dimension
        if n_heads > 1 and self.context_size != keys_encoder.dimension:
            cause = f"values_encoder is {self.context_size} wide, the keys {keys_encoder.dimension}"
            raise UserError(cause, "make them equal")
        self.attention = MultiHead(keys_encoder.dimension, n_heads, dropout)

    def create_query_layers(self, query_size: int, input_size: int) -> None:
        if query_size != self.keys_encoder.dimension:
            raise UserError(
                f"the keys of {self.name} are {self.keys_encoder.dimension} wide, and the "
                f"decoder's state {query_size}",
                "make them equal, or use attention.Attention",
                key="attentions",
            )

    @once_per_batch
    def memory(self, run: Run) -> KeysValues:
        keys, mask, _ = as_sequence(self.keys_encoder, run)
        values, values_mask, _ = as_sequence(self.values_encoder, run)
        # A key without a value cannot be attended to, whatever lies in the batch's padding.
        time = min(keys.shape[1], values.shape[1])
        mask = mask[:, :time] * values_mask[:, :time]
        keys, values = keys[:, :time].flatten(0, 1), values[:, :time].flatten(0, 1)
        return self.attention.remember(keys, values, Regular(len(mask)), mask)

    def positions(self, run: Run) -> Tensor:
        keys, values = (own_positions(e, run) for e in (self.keys_encoder, self.values_encoder))
        return keys[:, : values.shape[1]] & values[:, : keys.shape[1]]

    def attend(self, memory: KeysValues, query: Query, carried: Any) -> Attended:
        layout = Regular(len(query.state))
        arguments = layout.pack(query.state), layout, memory
        context = layout.unpack(self.attention(*arguments))
        return Attended(context, carried, lambda: self.attention.weights(*arguments))


class ScaledDotProdAttention(MultiHeadAttention):
    """`MultiHeadAttention` with one head, and so without parameters."""

    def __init__(
        self,
        keys_encoder: Attendable,
        values_encoder: Attendable | None = None,
        dropout: Rate = 0.0,
    ) -> None:
        super().__init__(1, keys_encoder, values_encoder, dropout)
