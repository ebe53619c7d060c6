"""Scoring the model as it trains, and keeping the best of it."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monkeyrun.dataset import Dataset
from monkeyrun.graph import Model
from monkeyrun.trainers.group import Group
from monkeyrun.training.best import BestCheckpoints
from monkeyrun.training.evaluation import Evaluation, Member, Results
from monkeyrun.training.reporter import Moment, Reporter, preview
from monkeyrun.training.settings import Settings
from monkeyrun.training.weights import save_parts

log = logging.getLogger(__name__)

_PICTURES = 4


class Validation:
    """All processes score together. The one that has a `reporter` writes."""

    def __init__(
        self, model: Model, settings: Settings, group: Group, reporter: Reporter | None
    ) -> None:
        self._model = model
        self._settings = settings
        self._reporter = reporter
        members = [Member(model, settings.all_runners)]
        self._datasets: list[Dataset] = settings.val_datasets
        self._evaluations = [Evaluation(members, settings, d.series, group) for d in self._datasets]
        self.key, self._lower_is_better = settings.main_metric()
        self.checkpoints = None
        if reporter is not None:
            directory = Path(settings.output)
            self.checkpoints = BestCheckpoints(
                directory, settings.save_n_best, self._lower_is_better
            )
        self.best_score: float | None = None
        self.improvements: list[bool] = []

    @property
    def since_best(self) -> int:
        """The number of validations since the last one that improved."""
        return [True, *self.improvements][::-1].index(True)

    @property
    def is_out_of_patience(self) -> bool:
        return self.since_best >= (self._settings.patience or math.inf)

    def run(self, moment: Moment) -> None:
        for index, dataset in enumerate(self._datasets):
            evaluation = self._evaluations[index]
            results = evaluation.run(dataset)
            tag = dataset_tag("val", index, self._datasets)
            if self._reporter is not None:
                self._show_examples(self._reporter, tag, dataset, evaluation, results, moment.step)
                self._reporter.report("val", moment, results.scores, dataset.name, tag)
            if index == len(self._datasets) - 1:
                self._judge(results.scores[self.key], moment.step)

    def _judge(self, score: float, step: int) -> None:
        best = self.best_score
        improves = best is None or (score < best if self._lower_is_better else score > best)
        self.improvements.append(improves and math.isfinite(score))
        if self.improvements[-1]:
            self.best_score = score
        if self.checkpoints is None:
            return
        self.checkpoints.offer(self._model, score, step)
        if self.improvements[-1]:
            log.info("%s %.4g is the best so far", self.key, score)
            save_parts(self._model, score=score, step=step)

    def _show_examples(
        self,
        reporter: Reporter,
        tag: str,
        dataset: Dataset,
        evaluation: Evaluation,
        results: Results,
        step: int,
    ) -> None:
        settings = self._settings
        count = settings.val_preview_num_examples
        if not count:
            return
        batch = dataset.first(count)
        firsts = {name: batch[name] for name in dataset.series}
        outputs = {name: items[:count] for name, items in results.outputs.items()}
        columns = _chosen(firsts, settings.val_preview_input_series)
        produced = _chosen(outputs, settings.val_preview_output_series)
        text = preview(columns | {f"-> {name}": items for name, items in produced.items()})
        log.debug("examples of %s:\n%s\n", dataset.name, text)
        reporter.board.text(f"{tag}/examples", text, step)
        for picture in evaluation.pictures(batch.select(slice(_PICTURES))):
            reporter.board.picture(tag, picture, step)

    def state_dict(self) -> dict[str, Any]:
        return {"best_score": self.best_score, "improvements": self.improvements}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best_score, self.improvements = state["best_score"], state["improvements"]


def dataset_tag(kind: str, index: int, datasets: list[Dataset]) -> str:
    """TensorBoard's prefix. The last dataset, which chooses the best model, has the plain one."""
    return kind if index == len(datasets) - 1 else f"{kind}/{index}_{datasets[index].name}"


def _chosen(columns: dict[str, Any], names: Sequence[str] | None) -> dict[str, Any]:
    return {name: items for name, items in columns.items() if names is None or name in names}
