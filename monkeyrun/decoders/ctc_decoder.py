"""Connectionist temporal classification (Graves et al. 2006)."""

from __future__ import annotations

import logging
from collections import defaultdict
from itertools import groupby

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from monkeyrun.bounds import Count, Size
from monkeyrun.decoders.head import Head, Loss
from monkeyrun.graph import Run, once_per_batch
from monkeyrun.model.inputs import read_tokens
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.nn.layers import Dense
from monkeyrun.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_IMPOSSIBLE = -1e30  # minus infinity would give NaN gradients


class CTCDecoder(Head):
    """Labels each frame with a token or a blank, and learns from the tokens alone.

    `merge_repeated_targets` collapses repeats in the references. Without `merge_repeated_outputs`,
    equal neighbouring frames are separate tokens. A `beam_width` above 1 searches over prefixes.
    An example with too few frames for its reference has no loss, and the log counts it.
    """

    float32_members = frozenset({"log_probabilities", "loss"})

    def __init__(
        self,
        encoder: TemporalStateful,
        vocabulary: Vocabulary,
        data_id: str,
        max_length: Count | None = None,
        merge_repeated_targets: bool = False,
        merge_repeated_outputs: bool = True,
        beam_width: Size = 1,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.vocabulary = vocabulary
        self.data_id = data_id
        self.max_length = max_length
        self.merge_repeated_targets = merge_repeated_targets
        self.merge_repeated_outputs = merge_repeated_outputs
        self.beam_width = beam_width
        self.blank = len(vocabulary)
        self.output = Dense(encoder.dimension, len(vocabulary) + 1)

    @once_per_batch
    def log_probabilities(self, run: Run) -> Tensor:
        """(batch, frames, vocabulary + 1), with the blank last."""
        logits: Tensor = self.output(self.encoder.temporal_states(run))
        return logits.log_softmax(-1)

    @once_per_batch
    def loss(self, run: Run) -> Loss:
        labels, frames = self._labels(run), self.encoder.lengths(run)
        lengths = torch.tensor([len(row) for row in labels])
        repeats = torch.tensor([len(row) - len(_collapse(row)) for row in labels])
        fits = lengths + repeats * self.merge_repeated_outputs <= frames
        if not fits.all():
            skipped = f"{int((~fits).sum())} of {len(fits)} examples"
            log.warning("%s: %s have too few frames for their labels", self.name, skipped)
        rows = [torch.tensor(row, dtype=torch.int64) for row in labels]
        targets = nn.utils.rnn.pad_sequence(rows, batch_first=True).to(run.device)
        scores = self.log_probabilities(run).transpose(0, 1)
        if self.merge_repeated_outputs:
            losses = F.ctc_loss(scores, targets, frames, lengths, self.blank, "none", True)
        else:
            losses = _unmerged_losses(scores, targets, frames, lengths)
        return Loss(losses[fits].sum(), int(fits.sum()), int(lengths[fits].sum()))

    def _labels(self, run: Run) -> list[list[int]]:
        indices, lengths, _ = read_tokens(run.batch, self.data_id, self.vocabulary, self.max_length)
        rows = [row[:length] for row, length in zip(indices.tolist(), lengths, strict=True)]
        return [_collapse(row) for row in rows] if self.merge_repeated_targets else rows

    def frames(self, run: Run) -> list[NDArray[np.float32]]:
        """Each example's log-probabilities (frames, vocabulary + 1)."""
        scores = self.log_probabilities(run).detach().cpu().numpy()
        return [row[:n] for row, n in zip(scores, self.encoder.lengths(run).tolist(), strict=True)]

    @once_per_batch
    def decoded(self, run: Run) -> list[list[int]]:
        merge = self.merge_repeated_outputs
        if self.beam_width > 1:
            return [_prefix_search(frames, self.beam_width, merge) for frames in self.frames(run)]
        paths = [frames.argmax(1).tolist() for frames in self.frames(run)]
        return [[i for i in (_collapse(p) if merge else p) if i != self.blank] for p in paths]


def _collapse(labels: list[int]) -> list[int]:
    return [label for label, _ in groupby(labels)]


def _unmerged_losses(scores: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    """The forward algorithm where each frame is a blank or the next label. Time comes first."""
    start = scores.new_zeros(len(targets), 1)
    emitted = [F.pad(start, (0, targets.shape[1]), value=_IMPOSSIBLE)]  # (batch, labels so far)
    for frame in scores:
        advanced = F.pad(emitted[-1][:, :-1] + frame.gather(1, targets), (1, 0), value=_IMPOSSIBLE)
        emitted.append(torch.logaddexp(emitted[-1] + frame[:, -1:], advanced))
    return -torch.stack(emitted)[frames, torch.arange(len(targets)), lengths]


def _prefix_search(frames: NDArray[np.float32], width: int, merge: bool) -> list[int]:
    """Beam search over label sequences, each scored by all of its alignments in the beam."""
    # Each prefix's log-probability with a blank, and with its last label, in the last frame.
    beam: dict[tuple[int, ...], list[float]] = {(): [0.0, -np.inf]}
    for frame in frames.astype(np.float64):
        likely = set(np.argsort(-frame[:-1])[: width + 1].tolist())
        labels = sorted(likely | {prefix[-1] for prefix in beam if prefix})
        following: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [-np.inf, -np.inf])
        for prefix, (blank, token) in beam.items():
            total = np.logaddexp(blank, token)
            following[prefix][0] = total + frame[-1]
            for label in labels:
                ways = {(*prefix, label): total}
                if merge and prefix[-1:] == (label,):
                    ways = {(*prefix, label): blank, prefix: token}
                for result, score in ways.items():
                    following[result][1] = np.logaddexp(following[result][1], score + frame[label])
        ranked = sorted(following.items(), key=lambda item: -np.logaddexp(item[1][0], item[1][1]))
        beam = dict(ranked[:width])
    return list(next(iter(beam)))
