"""Encoders from Hugging Face. They need the extra `pretrained`."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from monkeyrun.encoders.backbone import Backbone, Modality
from monkeyrun.errors import UserError
from monkeyrun.files import Source
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.graph.fingerprint import fingerprint
from monkeyrun.model.inputs import read_arrays
from monkeyrun.model.stateful import (
    Layered,
    SpatialStatefulWithOutput,
    Stateful,
    TemporalStatefulWithOutput,
)
from monkeyrun.model.subwords import Pooling, Sentence, Windows
from monkeyrun.nn.layers import length_mask, masked_mean

_POSITIONS_AT_ONCE = 4096
_IMAGES_AT_ONCE = 16


class _Encoded(NamedTuple):
    layers: list[Tensor]
    output: Tensor


class _Pretrained(Stateful, Layered):
    def __init__(
        self, model: str, data_id: str, revision: str | None, random_init: bool, modality: Modality
    ) -> None:
        super().__init__()
        self.data_id = data_id
        self.backbone = Backbone(model, revision, random_init, modality)

    def _measure(self, sample: Any) -> None:
        """The sizes are those that come out: configurations name them in too many ways."""
        layers, output = self._try(sample)
        if not torch.allclose(layers[-1], self._try(sample).layers[-1], atol=1e-4, equal_nan=True):
            cause = "this model draws its states at random, as one does that masks its own input"
            raise UserError(cause, "name another", key="model")
        self.layer_sizes = [layer.shape[-1] for layer in layers]
        self.dimension, self.output_size = self.layer_sizes[-1], output.shape[-1]

    @torch.no_grad()
    def _try(self, sample: Any) -> _Encoded:
        self.eval()
        encoded = self._forward([sample], torch.device("cpu"))
        self.train()
        return encoded

    def _hidden_states(self, **inputs: Tensor) -> list[Tensor]:
        """The last is the network's own result, after any final normalisation."""
        result = self.backbone.network(**inputs, output_hidden_states=True, return_dict=True)
        return [*result.hidden_states[:-1], result.last_hidden_state]

    @abstractmethod
    def _forward(self, items: Sequence[Any], device: torch.device) -> _Encoded:
        """One call of the network."""

    @abstractmethod
    def _encoded(self, run: Run) -> _Encoded:
        """All that the batch takes."""

    def files_to_keep(self) -> dict[str, bytes]:
        return self.backbone.files

    def layer_states(self, run: Run, index: int) -> Tensor:
        return self._encoded(run).layers[index]

    @once_per_batch
    def output(self, run: Run) -> Tensor:
        return self._encoded(run).output


class TextEncoder(_Pretrained, TemporalStatefulWithOutput):
    """A model, by its name on the hub or its folder, with one state for each word of `data_id`.

    That is the state of the word's first or last subword, or their mean. A word that the tokenizer
    drops is read as the unknown token. Input over the model's limit goes through in windows that
    overlap by half. The output is the state of the start symbol, such as `[CLS]`, or the mean
    if there is none or the model is causal. It is fine-tuned unless a view blocks it. `random_init`
    gives its untrained twin.
    """

    def __init__(
        self,
        model: Source,
        data_id: str,
        revision: str | None = None,
        subword_pooling: Pooling = "first",
        random_init: bool = False,
    ) -> None:
        super().__init__(model, data_id, revision, random_init, "text")
        self.subword_pooling = subword_pooling
        tokenizer = self.backbone.processor
        sample = tokenizer(["a"], is_split_into_words=True, return_special_tokens_mask=True)
        ids, special = sample["input_ids"], sample["special_tokens_mask"]
        before, after = (len(list(takewhile(bool, side))) for side in (special, special[::-1]))
        self._before, self._after = ids[:before], ids[len(ids) - after :]
        self._unknown = tokenizer.unk_token_id or 0
        self._padding = tokenizer.pad_token_id or 0
        self._capacity = _position_limit(self.backbone) - before - after
        self._start_sums_up = False
        self._measure([self._unknown])
        if before:  # in a causal model, the start symbol sees nothing of the sentence
            starts = [self._try([token]).layers[-1][0, 0] for token in (0, 1)]
            self._start_sums_up = not torch.allclose(starts[0], starts[1], atol=1e-5)

    def vocabulary_fingerprints(self) -> list[str]:
        tokenizer = self.backbone.processor
        return [fingerprint(tokenizer.convert_ids_to_tokens(list(range(tokenizer.vocab_size))))]

    def check_data(self, run: Run) -> None:
        self.lengths(run)

    @once_per_batch
    def lengths(self, run: Run) -> Tensor:
        return torch.tensor([len(words) for words in run.batch.tokens(self.data_id)])

    @once_per_batch
    def temporal_mask(self, run: Run) -> Tensor:
        lengths = self.lengths(run)
        return length_mask(lengths, max(int(lengths.max()), 1), run.device)

    @once_per_batch
    def temporal_states(self, run: Run) -> Tensor:
        return self._encoded(run).layers[-1]

    @once_per_batch
    def _encoded(self, run: Run) -> _Encoded:
        sentences = self._tokenize(run.batch.tokens(self.data_id))
        windows = Windows(sentences, self._capacity, len(self._before), self.subword_pooling)
        groups = list(_by_length(windows.rows))
        results = [self._forward([windows.rows[row] for row in own], run.device) for own in groups]
        order = torch.tensor([row for own in groups for row in own], device=run.device).argsort()
        time = results[0].layers[0].shape[1]
        layers = (
            torch.cat([F.pad(own, (0, 0, 0, time - own.shape[1])) for own in layer])
            for layer in zip(*(result.layers for result in results), strict=True)
        )
        output = windows.by_sentence(torch.cat([result.output for result in results])[order])
        return _Encoded([windows.by_word(layer[order]) for layer in layers], output)

    def _tokenize(self, sentences: Sequence[Sequence[str]]) -> list[Sentence[int]]:
        distinct = ["a", *dict.fromkeys(word for words in sentences for word in words)]
        options = {"is_split_into_words": True, "add_special_tokens": False, "verbose": False}
        ids = self.backbone.processor([[word] for word in distinct], **options)["input_ids"]
        pieces = {
            word: own[: self._capacity] or [self._unknown]
            for word, own in zip(distinct, ids, strict=True)
        }
        result = []
        for words in sentences:
            edges = list(accumulate((len(pieces[word]) for word in words), initial=0))
            joined = [piece for word in words for piece in pieces[word]]
            result.append(Sentence(joined, list(map(range, edges, edges[1:]))))
        return result

    def _forward(self, items: Sequence[list[int]], device: torch.device) -> _Encoded:
        rows = [torch.tensor(self._before + own + self._after or [self._padding]) for own in items]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=self._padding)
        mask = length_mask(torch.tensor([len(row) for row in rows]), ids.shape[1], device)
        layers = self._hidden_states(input_ids=ids.to(device), attention_mask=mask.long())
        states = layers[-1]
        return _Encoded(layers, states[:, 0] if self._start_sums_up else masked_mean(states, mask))


def _position_limit(backbone: Backbone) -> int:
    network = backbone.network
    limits = [backbone.processor.model_max_length]  # astronomical if the tokenizer does not know
    if positions := getattr(network.config, "max_position_embeddings", None):
        # RoBERTa and its kin number their positions from the padding's index on.
        table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        limits.append(positions if padding is None else positions - padding - 1)
    return min((int(limit) for limit in limits if 0 < limit < 10**9), default=512)


def _by_length(rows: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """The rows' numbers, longest first, in groups that are of bounded size and hardly padded."""
    group: list[int] = []
    for row in sorted(range(len(rows)), key=lambda row: -len(rows[row])):
        longest = len(rows[group[0]]) if group else 0
        if len(rows[row]) < 0.7 * longest - 4 or longest * len(group) >= _POSITIONS_AT_ONCE:
            yield group
            group = []
        group.append(row)
    yield group


class ImageEncoder(_Pretrained, SpatialStatefulWithOutput):
    """A vision model, by its name on the hub or its folder, with a state for each patch or cell.

    An image is grey or RGB with values from 0 to 255, as `image_reader` gives it, and is resized
    and normalised as the model asks. The output is the state of the class token, or without one the
    mean. It is fine-tuned unless a view blocks it. `random_init` gives its untrained twin.
    """

    def __init__(
        self, model: Source, data_id: str, revision: str | None = None, random_init: bool = False
    ) -> None:
        super().__init__(model, data_id, revision, random_init, "vision")
        self._measure(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))

    def check_data(self, run: Run) -> None:
        self._images(run)

    @once_per_batch
    def _images(self, run: Run) -> list[NDArray[np.uint8]]:
        images = read_arrays(run.batch, self.data_id, (None, None, None), "its channels")
        for row, image in enumerate(images):
            are_bytes = np.array_equal(image, image.round().clip(0, 255))
            if not (are_bytes and image.size and image.shape[2] in (1, 3)):
                raise UserError(
                    f"{self.name} needs 1 or 3 channels of whole numbers from 0 to 255",
                    "read the images with image_reader, and do not normalise them",
                    where=run.batch.where(self.data_id, row),
                )
        return [image.astype(np.uint8).repeat(3 // image.shape[2], 2) for image in images]

    @once_per_batch
    def spatial_states(self, run: Run) -> Tensor:
        return self._encoded(run).layers[-1]

    @once_per_batch
    def spatial_mask(self, run: Run) -> Tensor:
        return torch.ones(self.spatial_states(run).shape[:3], device=run.device)

    @once_per_batch
    def _encoded(self, run: Run) -> _Encoded:
        images = self._images(run)
        starts = range(0, len(images), _IMAGES_AT_ONCE)
        results = [self._forward(images[s : s + _IMAGES_AT_ONCE], run.device) for s in starts]
        layers = zip(*(result.layers for result in results), strict=True)
        return _Encoded(list(map(torch.cat, layers)), torch.cat([r.output for r in results]))

    def _forward(self, items: Sequence[NDArray[np.uint8]], device: torch.device) -> _Encoded:
        options = {"return_tensors": "pt", "input_data_format": "channels_last"}
        pixels = self.backbone.processor(list(items), **options)["pixel_values"]
        layers = self._hidden_states(pixel_values=pixels.to(device, self.backbone.network.dtype))
        grids = [_as_grid(layer, *pixels.shape[2:]) for layer in layers]
        has_class_token = layers[-1].numel() > grids[-1].numel()
        return _Encoded(grids, layers[-1][:, 0] if has_class_token else grids[-1].mean((1, 2)))


def _as_grid(states: Tensor, height: int, width: int) -> Tensor:
    """Feature maps, or patches row by row after a few other tokens, as (batch, h, w, size)."""
    if states.dim() == 4:
        return states.permute(0, 2, 3, 1)
    rows = math.isqrt(states.shape[1] * height // width)
    columns = rows * width // height
    return torch.unflatten(states[:, -rows * columns :], 1, (rows, columns))
