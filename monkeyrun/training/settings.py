"""The keys of `[main]`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from monkeyrun.bounds import Count, Natural, Rate, Size
from monkeyrun.dataset import BatchingScheme, Dataset
from monkeyrun.graph.model import Precision
from monkeyrun.model.sequence import EmbeddedFactorSequence
from monkeyrun.runners import Runner
from monkeyrun.trainers.base_trainer import Trainer

T = TypeVar("T")
Scorer = Callable[[Sequence[Any], Sequence[Any]], float]
DEFAULT_SEED = 2574600


class Metric(NamedTuple):
    """An entry of `evaluation`, and the key under which it is reported."""

    key: str
    output: str
    reference: str
    evaluator: Scorer


@dataclass(frozen=True)
class Settings:
    """What an experiment trains, on what, for how long, and how it is scored.

    Training ends after `epochs`, `max_steps` updates, or `patience` validations without a better
    score, whichever comes first. A period is a number of batches, a time such as `"1h30m"`, or
    `"epoch"`. The best checkpoints are chosen by the last entry of `evaluation` on the last
    `val_dataset`, in the evaluator's own direction unless `minimize_metric` is set. With a
    `weight_average` such as 0.999, a moving average of the weights is scored and saved.
    `inference_batch_size` is by default four times `batch_size`.
    """

    output: str
    runners: Sequence[Runner[Any] | Sequence[Runner[Any]]]
    evaluation: Sequence[tuple[str, Scorer] | tuple[str, str, Scorer]] = ()
    name: str = "monkeyrun experiment"
    trainer: Trainer | Sequence[Trainer] = ()
    train_dataset: Dataset | None = None
    val_dataset: Dataset | Sequence[Dataset] | None = None
    test_datasets: Sequence[Dataset] | None = None
    postprocess: Sequence[tuple[str, Callable[..., Any]]] | None = None
    batch_size: Count | None = None
    batching: BatchingScheme | None = None
    inference_batch_size: Count | None = None
    epochs: Natural | None = None
    max_steps: Natural | None = None
    patience: Count | None = None
    logging_period: Count | str = 20
    validation_period: Count | str = 500
    checkpoint_period: Count | str | None = None
    save_n_best: Size = 1
    weight_average: Rate = 0.0
    minimize_metric: bool | None = None
    val_preview_input_series: Sequence[str] | None = None
    val_preview_output_series: Sequence[str] | None = None
    val_preview_num_examples: Natural = 15
    visualize_embeddings: Sequence[EmbeddedFactorSequence] | None = None
    initial_variables: str | Sequence[str] | None = None
    train_start_offset: Natural = 0
    random_seed: int = DEFAULT_SEED
    num_threads: Count | None = None
    precision: Precision = "float32"
    overwrite_output_dir: bool = False

    @property
    def all_runners(self) -> list[Runner[Any]]:
        return [runner for entry in self.runners for runner in listed(entry)]

    @property
    def val_datasets(self) -> list[Dataset]:
        return listed(self.val_dataset)

    @property
    def metrics(self) -> list[Metric]:
        metrics = []
        for entry in self.evaluation:
            output, reference, evaluator = entry[0], entry[-2], entry[-1]
            name = getattr(evaluator, "name", None) or getattr(evaluator, "__name__", "score")
            metrics.append(Metric(f"{output}/{name}", output, reference, evaluator))
        return metrics

    @property
    def training_scheme(self) -> BatchingScheme | None:
        return self.batching or (BatchingScheme(self.batch_size) if self.batch_size else None)

    @property
    def inference_scheme(self) -> BatchingScheme:
        if self.batching and not self.inference_batch_size:
            return self.batching
        # Results do not depend on it. Inference keeps no graph, and a search's steps are small.
        return BatchingScheme(self.inference_batch_size or 4 * (self.batch_size or 16))

    def main_metric(self) -> tuple[str, bool]:
        """The key of the score that ranks checkpoints, and whether lower is better."""
        if self.metrics:
            key, _, _, evaluator = self.metrics[-1]
            lower = not getattr(evaluator, "higher_is_better", True)
        else:
            runner = self.all_runners[-1]
            key = f"{runner.output_series}/{(*runner.loss_names, 'loss')[0]}"
            lower = not runner.maximizes_loss
        return key, lower if self.minimize_metric is None else self.minimize_metric


def listed(value: T | Sequence[T] | None) -> list[T]:
    """The items of a key that takes one or a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]  # type: ignore[list-item]
