"""Raw lines in, raw lines out."""

from __future__ import annotations

import json
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from monkeyrun.dataset import Dataset
from monkeyrun.decoders import BeamSearchDecoder
from monkeyrun.decoders.autoregressive import AutoregressiveDecoder
from monkeyrun.decoders.head import Members
from monkeyrun.errors import Location, UserError
from monkeyrun.experiment.experiment import Experiment
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.runners import BeamSearchRunner, Runner
from monkeyrun.training.evaluation import Evaluation, Member

_LENGTH_NORMALIZATION = 0.6


class Predictor:
    """A trained model, or an ensemble, behind its experiment's own preprocessing.

    It gives the series that the main metric scores, or else that of the first runner. `beam` is the
    width of a search. With `nbest`, an output line has so many hypotheses and scores, between tabs.
    """

    def __init__(
        self,
        models: Sequence[StoredModel],
        device: torch.device,
        beam: int | None = None,
        nbest: int | None = None,
    ) -> None:
        if any(number is not None and number < 1 for number in (beam, nbest)):
            raise UserError("beam and nbest must be at least 1")
        experiments = [model.load(model.build(device, ["train_dataset"])) for model in models]
        self._templates = [template_of(experiment) for experiment in experiments]
        settings = experiments[0].settings
        output, self._reference, runner = _main_output(experiments[0])
        if runner is None:  # a postprocessor of [main] makes it, of any runners' outputs
            if beam or nbest or len(models) > 1:
                raise UserError(f"a postprocess of [main] makes {output}", "use monkeyrun eval")
            members, self._columns = [experiments[0].member], [output]
        else:
            members = [_member(experiment, beam, nbest) for experiment in experiments]
            _check_vocabularies(members, models)
            self._columns = [own.output_series for own in members[0].runners]
            settings = replace(settings, postprocess=None)
        template = self._templates[0]
        settings = replace(settings, evaluation=())
        self._needed = Evaluation(members, settings, template.series).inputs
        for _, function in settings.postprocess or ():
            self._needed += getattr(function, "input_series", ())
        self.input_series = template.sources(self._needed)
        if not self.input_series:
            fix = "use monkeyrun eval, which scores a dataset's lines, or draws a sample for each"
            raise UserError("the model reads no input", fix)
        available = template.with_items({name: [] for name in self.input_series}).series
        self._evaluation = Evaluation(members, settings, available)
        self._lock = threading.Lock()

    def predict(self, lines: Iterable[str], start: Location | None = None) -> list[str]:
        """One line for each line, and a blank one for a blank one. Several series go between tabs.

        `start` is where the first line is from, for errors.
        """
        if isinstance(lines, str):
            raise TypeError("predict takes a list of lines, not one string")
        lines = [line.removeprefix("\ufeff") for line in lines]
        start = start or Location("input", 1)
        with self._lock:
            dataset, *others = (self._dataset(own, lines, start) for own in self._templates)
            for name in self._needed if others else ():
                _check_same_input(name, dataset, others)
            outputs = self._evaluation.run(dataset).outputs if any(map(str.strip, lines)) else {}
        rows = zip(*(outputs.get(name, ()) for name in self._columns), strict=True)
        return ["\t".join(map(self._text, next(rows))) if line.strip() else "" for line in lines]

    def _dataset(self, template: Dataset, lines: list[str], start: Location) -> Dataset:
        items: dict[str, list[Any]] = {name: [] for name in self.input_series}
        places = []
        for number, line in enumerate(lines, start.line or 1):
            if not line.strip():
                continue
            places.append(where := Location(start.source, number))
            cells = line.rstrip("\r\n").split("\t") if len(items) > 1 else [line.rstrip("\r\n")]
            if len(cells) != len(items):
                fix = f"write {', '.join(items)} with a tab between them"
                raise UserError(f"found {len(cells)} of {len(items)} columns", fix, where=where)
            try:
                for name, cell in zip(items, cells, strict=True):
                    items[name].append(template.parse(name, cell))
            except UserError as error:
                raise UserError(error.cause, error.fix, where=where) from None
        return template.with_items(items, places)

    def _text(self, item: Any) -> str:
        if isinstance(item, list) and all(isinstance(token, str) for token in item):
            item = self._templates[0].join(self._reference, item)
        if not isinstance(item, str):
            return json.dumps(item, default=np.ndarray.tolist)
        return unicodedata.normalize("NFC", item.replace("\n", " "))


class _ScoreRunner(BeamSearchRunner):
    def outputs(self, members: Members[BeamSearchDecoder]) -> list[Any]:
        return [f"{score:.4f}" for score in self.part.search(members).scores[:, self.rank - 1]]


def template_of(experiment: Experiment) -> Dataset:
    """The dataset whose readers and preprocessors turn lines into examples. Its files stay shut."""
    if experiment.settings.train_dataset is None:
        fix = "add a train_dataset; its files need not exist"
        raise experiment.configuration.main.error(None, "does not say how to read lines", fix)
    return experiment.settings.train_dataset


def _main_output(experiment: Experiment) -> tuple[str, str, Runner[Any] | None]:
    """The series to give, the one whose form it has, and its runner."""
    settings = experiment.settings
    runners = {r.output_series: r for r in experiment.runners if not r.needs_references}
    made = [name for name, _ in settings.postprocess or ()]
    for _, output, reference, _ in reversed(settings.metrics):
        if output in made or output in runners:
            return output, reference, None if output in made else runners[output]
    for output, runner in runners.items():
        return output, output, runner
    fix = "add one such as runners.GreedyRunner"
    raise experiment.configuration.main.error("runners", "every runner needs references", fix)


def _member(experiment: Experiment, beam: int | None, nbest: int | None) -> Member:
    output, _, runner = _main_output(experiment)
    if runner is None:
        raise UserError(f"a postprocess of [main] makes {output}", "use monkeyrun eval")
    if not beam and not nbest:
        return Member(experiment.model, [runner])
    old = runner.part
    if isinstance(old, AutoregressiveDecoder):
        old = BeamSearchDecoder(old, 5, old.max_output_len, _LENGTH_NORMALIZATION)
    if not isinstance(old, BeamSearchDecoder):
        raise UserError(f"{old.name} does not search", "leave out --beam and --nbest")
    width = beam or max(old.beam_size, nbest or 1)
    search = BeamSearchDecoder(old.parent_decoder, width, old.max_steps, old.length_normalization)
    runners: list[Runner[Any]] = []
    for rank in range(1, (nbest or 1) + 1):
        runners.append(BeamSearchRunner(f"{output}.{rank}", search, rank, runner.postprocess))
        runners += [_ScoreRunner(f"score.{rank}", search, rank)] if nbest else []
    return Member(experiment.model, runners)


def _check_vocabularies(members: Sequence[Member], models: Sequence[StoredModel]) -> None:
    def kind(member: Member) -> tuple[type, list[str]]:
        runner = member.runners[0]
        head = getattr(runner.part, "parent_decoder", runner.part)
        return type(runner), head.vocabulary_fingerprints()

    for member, model in zip(members, models, strict=True):
        if kind(member) != kind(members[0]):
            raise UserError(
                "this model has another output vocabulary or runner than the first",
                "an ensemble's members must be trained with the same ones",
                where=Location(str(model.configuration.path)),
            )


def _check_same_input(series: str, dataset: Dataset, others: Sequence[Dataset]) -> None:
    for other in others:
        pairs = zip(dataset.items(series), other.items(series), strict=True)
        if not all(np.array_equal(own, theirs) for own, theirs in pairs):
            cause = f"the members of the ensemble preprocess {series} differently"
            raise UserError(cause, "train them with the same readers and preprocessors")
