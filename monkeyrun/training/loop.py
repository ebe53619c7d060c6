"""The training loop."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import accumulate, takewhile
from typing import Any

from tqdm import tqdm

from monkeyrun.dataset import Batch, Dataset
from monkeyrun.errors import Stopped, UserError
from monkeyrun.functions import Plateau
from monkeyrun.trainers.base_trainer import Rig, Trainer
from monkeyrun.trainers.health import check_means, check_weights
from monkeyrun.training.average import WeightAverage
from monkeyrun.training.evaluation import Evaluation, Member
from monkeyrun.training.period import Period
from monkeyrun.training.reporter import Moment, Reporter
from monkeyrun.training.settings import Settings, listed
from monkeyrun.training.signals import StopRequest
from monkeyrun.training.validation import Validation

log = logging.getLogger(__name__)

# Without a checkpoint_period, state is saved this often, or as seldom as keeps it this cheap.
_DEFAULT_SAVE_SECONDS = 180
_DEFAULT_SAVE_SHARE = 0.01


@dataclass
class Progress:
    """How far training has come. Each trainer counts its own updates, for its schedules."""

    updates: list[int]
    epoch: int = 1
    batches_in_epoch: int = 0
    batches: int = 0
    seconds: float = 0.0
    reported_step: int = 0
    validated_step: int = -1
    # The tokens, and the time spent in updates, since the last report.
    recent: list[float] = field(default_factory=lambda: [0, 0.0])


class Loop:
    """Feeds the trainers, and reports, validates and saves when that is due.

    Randomness needs no state: every draw is seeded by the batch's number, and every order of the
    data by the epoch's. Only the leading process has a `reporter`, and calls `save`.
    """

    def __init__(
        self,
        settings: Settings,
        dataset: Dataset,
        rig: Rig,
        reporter: Reporter | None,
        save: Callable[[dict[str, Any]], None],
    ) -> None:
        self.settings = settings
        self.dataset = dataset
        self.rig = rig
        self.reporter = reporter
        self.trainers: list[Trainer] = listed(settings.trainer)
        self.validation = Validation(rig.model, settings, rig.group, reporter)
        self.average = WeightAverage(rig.model, settings.weight_average)
        self.progress = Progress([0] * len(self.trainers), batches_in_epoch=self._offset())
        self.periods = {
            "report": Period(settings.logging_period),
            "validate": Period(settings.validation_period),
            "save": Period(settings.checkpoint_period or f"{_DEFAULT_SAVE_SECONDS}s"),
        }
        self._save = save
        self._on_batch = Evaluation(
            [Member(rig.model, settings.all_runners)], settings, dataset.series
        )
        self._last_batch: Batch | None = None
        self._origin = time.perf_counter()

    @property
    def step(self) -> int:
        return max(self.progress.updates)

    def moment(self) -> Moment:
        progress = self.progress
        epoch = progress.epoch - (progress.batches_in_epoch == 0)
        return Moment(self.step, epoch, self.rig.tally.tokens, round(self._seconds(), 3))

    def run(self, stop: StopRequest) -> None:
        """Trains to the end, which is always reported, validated and saved."""
        self._origin = time.perf_counter() - self.progress.seconds
        while not self.is_done():
            for batch in self._epoch():
                if self._train(batch):
                    self._do_what_is_due(stop)
                    if self.is_done():
                        break
            else:
                self._end_epoch()
                self._do_what_is_due(stop)
        if self.validation.is_out_of_patience:
            log.info("no better score in %d validations: stopping", self.validation.since_best)
        self._report()
        self._validate()
        self._save_state()

    def is_done(self) -> bool:
        epochs, max_steps = self.settings.epochs, self.settings.max_steps
        return (
            (epochs is not None and self.progress.epoch > epochs)
            or (max_steps is not None and self.step >= max_steps)
            or self.validation.is_out_of_patience
        )

    def _seconds(self) -> float:
        return time.perf_counter() - self._origin

    def _batches(self, epoch: int, skip: int) -> Iterator[Batch]:
        return self.dataset.training_batches(self.rig.batching, self.rig.model.seed, epoch, skip)

    def _offset(self) -> int:
        """The batches that `train_start_offset` skips."""
        offset = self.settings.train_start_offset
        if offset and self.dataset.shuffled and not self.dataset.streaming:
            log.warning("train_start_offset has no effect on shuffled data in memory")
        elif offset:
            seen = accumulate(map(len, self._batches(1, 0)), initial=0)
            return sum(1 for _ in takewhile(offset.__gt__, seen))
        return 0

    def _epoch(self) -> Iterator[Batch]:
        """The rest of the epoch, behind a progress bar if there is a terminal to show it."""
        progress = self.progress
        with tqdm(
            desc=f"epoch {progress.epoch}",
            total=self.dataset.batch_count(self.rig.batching, self.rig.model.seed, progress.epoch),
            initial=progress.batches_in_epoch,
            unit="batch",
            leave=False,
            mininterval=0.5,
            disable=None if self.reporter else True,
        ) as bar:
            for batch in self._batches(progress.epoch, progress.batches_in_epoch):
                yield batch
                if bar.update() and (loss := self.rig.tally.means().get("loss")) is not None:
                    bar.set_postfix_str(f"loss {loss:.3f}, {self._speed():,.0f} tokens/s")

    def _train(self, batch: Batch) -> bool:
        """Says whether the step has advanced."""
        progress, step = self.progress, self.step
        tokens, start = self.rig.tally.tokens, time.perf_counter()
        self._update(lambda trainer, updates: trainer.train(batch, progress.batches, updates))
        progress.batches += 1
        progress.batches_in_epoch += 1
        progress.recent[0] += self.rig.tally.tokens - tokens
        progress.recent[1] += time.perf_counter() - start
        self._last_batch = batch
        for period in self.periods.values():
            period.batch_ended(progress.batches, self._seconds())
        return self.step > step

    def _update(self, act: Callable[[Trainer, int], int]) -> None:
        """Has each trainer act, given its updates so far, and counts those that it makes."""
        updates, step = self.progress.updates, self.step
        for index, trainer in enumerate(self.trainers):
            updates[index] += act(trainer, updates[index])
        if self.step > step:
            self.average.update(self.step)

    def _end_epoch(self) -> None:
        progress = self.progress
        if not progress.batches_in_epoch:
            raise UserError(f"the dataset {self.dataset.name} gives no batch", "check its batching")
        self._update(lambda trainer, updates: trainer.flush(updates))
        progress.epoch, progress.batches_in_epoch = progress.epoch + 1, 0
        for period in self.periods.values():
            period.epoch_ended()

    def _do_what_is_due(self, stop: StopRequest) -> None:
        # Clocks differ, so the leader's decides. A signal to any process stops all of them.
        group = self.rig.group
        own = [period.is_due and group.leads for period in self.periods.values()]
        report, validate, save, signalled = group.add([*own, stop.signal != 0])
        if report:
            self._report()
        if validate:
            self._validate()
        if (save or signalled) and not any(t.is_accumulating() for t in self.trainers):
            self._save_state()
            if signalled:
                raise Stopped(max(group.gather(stop.signal)), self.step)

    def _check_health(self) -> None:
        check_weights(self.rig.model, self.step)
        check_means(self.rig.tally.means(), self.step)

    def _speed(self) -> float:
        tokens, seconds = self.progress.recent
        return tokens / seconds if seconds else 0.0

    def _report(self) -> None:
        moment, progress, rig = self.moment(), self.progress, self.rig
        if progress.reported_step < self.step:
            self._check_health()
            if self.reporter is not None:
                rate = next(iter(rig.optimizers.values())).rate(self.step - 1)
                scores = rig.tally.means() | {"lr": rate, "tokens_per_second": self._speed()}
                if self._last_batch is not None and self._on_batch.runners:
                    scores |= self._on_batch.run_batch(self._last_batch).scores
                self.reporter.report("train", moment, scores)
                for tag, values in rig.exported.items():
                    self.reporter.board.histogram(tag, values, self.step)
            rig.tally.clear()
            progress.reported_step, progress.recent = self.step, [0, 0.0]
        self.periods["report"].restart(self._seconds())

    def _validate(self) -> None:
        if self.progress.validated_step < self.step:
            self._check_health()
            self._agree_on_buffers()
            with self.average.applied():
                self.validation.run(self.moment())
            self._inform_schedules()
            self.progress.validated_step = self.step
        self.periods["validate"].restart(self._seconds())

    def _agree_on_buffers(self) -> None:
        """Each process has batch-norm statistics of its own examples. The leader's count."""
        buffers = [buffer for part in self.rig.model.parts for buffer in part.buffers()]
        leaders = self.rig.group.from_leader([buffer.cpu() for buffer in buffers])
        for own, agreed in zip(buffers, leaders, strict=True):
            own.copy_(agreed)

    def _inform_schedules(self) -> None:
        for optimizer in self.rig.optimizers.values():
            if isinstance(optimizer.schedule, Plateau):
                optimizer.schedule.observe(self.validation.improvements)

    def _save_state(self) -> None:
        self._check_health()
        start, period = self._seconds(), self.periods["save"]
        period.restart(start)
        state = self.state_dict()
        if self.reporter is not None:
            self._save(state | {"reporter": self.reporter.state_dict()})
        if self.settings.checkpoint_period is None:
            affordable = (self._seconds() - start) / _DEFAULT_SAVE_SHARE
            period.seconds = max(_DEFAULT_SAVE_SECONDS, affordable)

    def state_dict(self) -> dict[str, Any]:
        """All processes must call this together."""
        self.progress.seconds = self._seconds()
        rig = self.rig
        return {
            "progress": asdict(self.progress),
            "periods": {name: period.state_dict() for name, period in self.periods.items()},
            "model": rig.model.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in rig.optimizers.values()],
            "trainers": rig.group.gather([trainer.state_dict() for trainer in self.trainers]),
            "average": self.average.state_dict(),
            "tally": rig.tally.state_dict(),
            "validation": self.validation.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rig, by_rank = self.rig, state["trainers"]
        self.progress = Progress(**state["progress"])
        for name, period in self.periods.items():
            period.load_state_dict(state["periods"][name])
        rig.model.load_state_dict(state["model"])
        for optimizer, own in zip(rig.optimizers.values(), state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        for trainer, own in zip(self.trainers, by_rank[rig.group.rank % len(by_rank)], strict=True):
            trainer.load_state_dict(own)
        rig.tally.load_state_dict(state["tally"])
        self.average.load_state_dict(state["average"])
        self.validation.load_state_dict(state["validation"])
        self._inform_schedules()
        if len(by_rank) != rig.group.size:
            log.warning("the run had %d processes: dropout will draw other masks", len(by_rank))
