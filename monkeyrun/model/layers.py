"""The layers inside an encoder: one of them, or a learnt mix."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from monkeyrun.errors import UserError
from monkeyrun.graph import Run
from monkeyrun.model.relay import Relay, relaying
from monkeyrun.model.stateful import Layered


def Layer(encoder: Layered, index: int) -> Layered:
    """The states of one layer of a recurrent, Transformer or pretrained encoder.

    0 is the embeddings, and the last layer, also -1, is the encoder's own states. An `RNNSpec`
    counts for its `num_layers`. The encoder may be behind a view or a cache.
    """
    return cast(Layered, relaying(OneLayer, encoder, with_output=False)(encoder, index))


def LayerMix(encoder: Layered, indices: Sequence[int] | None = None) -> Layered:
    """A learnt scale times a softmax-weighted sum of layers (Peters et al. 2018).

    By default these are all the layers that are as wide as the last. To train the mix and not the
    encoder, put the view between the two.
    """
    return cast(Layered, relaying(_LayerMix, encoder, with_output=False)(encoder, indices))


class _OfLayers(Relay):
    def __init__(self, encoder: Layered, indices: Sequence[int], key: str) -> None:
        super().__init__(encoder)
        if not (count := len(encoder.layer_sizes)):
            fix = "name a recurrent, Transformer or pretrained encoder"
            raise UserError(f"{encoder.name} has no layers", fix, key="encoder")
        for index in (index for index in indices if not -count <= index < count):
            raise UserError(
                f"{encoder.name} has no layer {index}", f"use 0 to {count - 1}", key=key
            )
        self.encoder = encoder
        self.indices = [index % count for index in indices]
        sizes = [encoder.layer_sizes[index] for index in self.indices]
        if len(set(sizes)) != 1:
            raise UserError(f"a mix needs layers of one width, and these have {sizes}", key=key)
        self.dimension, self.layer_sizes = sizes[0], ()

    @abstractmethod
    def combine(self, layers: list[Tensor]) -> Tensor: ...

    def relay(self, run: Run, member: str, *arguments: int) -> Tensor:
        if member.endswith("_states"):
            return self.combine([self.encoder.layer_states(run, index) for index in self.indices])
        mask: Tensor = getattr(self.encoder, member)(run)
        if member == "temporal_mask":
            return mask
        # The early layers of a convolutional network have a finer grid than the last.
        grid = self.encoder.layer_states(run, self.indices[0]).shape[1:3]
        return nn.functional.interpolate(mask.unsqueeze(1), grid).squeeze(1)


class OneLayer(_OfLayers):
    def __init__(self, encoder: Layered, index: int) -> None:
        super().__init__(encoder, [index], "index")

    def combine(self, layers: list[Tensor]) -> Tensor:
        return layers[0]


class _LayerMix(_OfLayers):
    def __init__(self, encoder: Layered, indices: Sequence[int] | None) -> None:
        if indices is None:
            indices = [i for i, size in enumerate(encoder.layer_sizes) if size == encoder.dimension]
        super().__init__(encoder, indices, "indices")
        self.logits = nn.Parameter(torch.zeros(len(indices)))
        self.scale = nn.Parameter(torch.ones(()))

    def combine(self, layers: list[Tensor]) -> Tensor:
        if len({layer.shape for layer in layers}) > 1:
            raise UserError(f"{self.name} mixes grids of different sizes", "choose its indices")
        return self.scale * (torch.stack(layers, -1) * self.logits.softmax(0)).sum(-1)
