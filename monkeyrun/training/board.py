"""TensorBoard's files."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.projector import ProjectorConfig
from tensorboard.summary.writer.record_writer import RecordWriter
from torch import Tensor
from torch.utils.tensorboard import summary

from monkeyrun.files import write_text
from monkeyrun.model.sequence import EmbeddedFactorSequence
from monkeyrun.runners.base_runner import Picture
from monkeyrun.training.pictures import draw


class Board:
    """One file of events.

    It is written in the caller's thread, unlike `SummaryWriter`'s: its length is then known at each
    save, and a resumed run can cut off what the killed one wrote after that.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / f"events.out.tfevents.{int(time.time())}.monkeyrun.{os.getpid()}"
        self.file = self.path.open("ab")
        self._records = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")

    def _write(self, **event: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **event).SerializeToString())
        self.file.flush()

    def scalars(self, prefix: str, values: Mapping[str, float], step: int) -> None:
        for key, value in values.items():
            self._write(step=step, summary=summary.scalar(f"{prefix}/{key}", value))

    def text(self, tag: str, text: str, step: int) -> None:
        """Shown as it is: Markdown leaves an indented block alone."""
        block = "".join(f"    {line}\n" for line in text.splitlines())
        self._write(step=step, summary=summary.text(tag, block))

    def picture(self, prefix: str, picture: Picture, step: int) -> None:
        if picture.values.size:
            image = summary.image(f"{prefix}/{picture.tag}", draw(picture), dataformats="HWC")
            self._write(step=step, summary=image)

    def histogram(self, tag: str, values: Tensor, step: int) -> None:
        if values.numel():
            self._write(step=step, summary=summary.histogram(tag, values.float().cpu().numpy(), 50))

    def hyperparameters(self, values: Mapping[str, Any], metrics: Iterable[str]) -> None:
        experiment, start, _ = summary.hparams(dict(values), dict.fromkeys(metrics, 0.0))
        self._write(summary=experiment)
        self._write(summary=start)


def write_embeddings(directory: Path, sequences: Iterable[EmbeddedFactorSequence]) -> None:
    """The projector's files: the words, their vectors, and the list of both."""
    config = ProjectorConfig()
    for sequence in sequences:
        factors = zip(sequence.vocabularies, sequence.tables, strict=True)
        for index, (vocabulary, table) in enumerate(factors):
            name = f"seq.{sequence.name}-{index}".replace("/", "_")
            # The projector skips blank lines, and takes a tab for a second column.
            labels = (word if word.split() == [word] else repr(word) for word in vocabulary.words)
            rows = ("\t".join(f"{x:.6g}" for x in row) for row in table.weight.tolist())
            write_text(directory / f"{name}.tsv", "".join(f"{label}\n" for label in labels))
            write_text(directory / f"{name}.vectors.tsv", "".join(f"{row}\n" for row in rows))
            config.embeddings.add(
                tensor_name=name, metadata_path=f"{name}.tsv", tensor_path=f"{name}.vectors.tsv"
            )
    write_text(directory / "projector_config.pbtxt", str(config))
