"""Probes on all layers of an encoder at once."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from monkeyrun.bounds import Size
from monkeyrun.decoders.head import Head, Loss
from monkeyrun.decoders.sequence_labeler import SequenceLabeler
from monkeyrun.errors import UserError
from monkeyrun.graph import Part, Run, once_per_batch
from monkeyrun.model.layers import Layer
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.vocabulary import Vocabulary


class LayerProbes(Head):
    """A `SequenceLabeler` of `data_id` on each layer, and another of a control task's labels.

    They are linear unless `hidden_dim` is set, and share nothing. The loss is the mean of theirs.
    An encoder without layers has one probe. `runners.ProbeRunner` scores them.
    """

    def __init__(
        self,
        encoder: TemporalStateful,
        vocabulary: Vocabulary,
        data_id: str,
        control_vocabulary: Vocabulary | None = None,
        control_id: str | None = None,
        hidden_dim: Size | None = None,
    ) -> None:
        super().__init__()
        if (control_vocabulary is None) != (control_id is None):
            raise UserError("control_vocabulary and control_id need each other")
        self.data_id = data_id
        self._layers = [Layer(encoder, index) for index in range(len(encoder.layer_sizes))]
        inputs = [layer for layer in self._layers if isinstance(layer, TemporalStateful)]

        def labelers(labels: Vocabulary, series: str) -> list[SequenceLabeler]:
            return [
                SequenceLabeler([states], labels, series, hidden_dim=hidden_dim)
                for states in inputs or [encoder]
            ]

        self.probes = labelers(vocabulary, data_id)
        self.controls = []
        if control_vocabulary is not None and control_id is not None:
            self.controls = labelers(control_vocabulary, control_id)

    def inner_parts(self) -> dict[str, Part]:
        kinds: dict[str, Sequence[Part]]
        kinds = {"layer": self._layers, "probe": self.probes, "control": self.controls}
        return {f"{kind}{i}": part for kind, own in kinds.items() for i, part in enumerate(own)}

    @once_per_batch
    def loss(self, run: Run) -> Loss:
        losses = [labeler.loss(run) for labeler in (*self.probes, *self.controls)]
        return Loss(torch.stack([loss.total for loss in losses]).mean(), losses[0].size)
