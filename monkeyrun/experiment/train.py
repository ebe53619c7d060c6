"""`monkeyrun train`, from the configuration to the test scores."""

from __future__ import annotations

import logging
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from monkeyrun.config.builder import Assets
from monkeyrun.config.values import render
from monkeyrun.config.variables import timestamp
from monkeyrun.errors import Stopped, UserError
from monkeyrun.experiment import changes, logs
from monkeyrun.experiment.configuration import Configuration, Overrides
from monkeyrun.experiment.preparation import Preparation, check_text
from monkeyrun.experiment.probe_report import probe_reports
from monkeyrun.files import write_bytes, write_text
from monkeyrun.runners import ProbeRunner
from monkeyrun.trainers.group import Group
from monkeyrun.training import machine
from monkeyrun.training.board import write_embeddings
from monkeyrun.training.directory import OutputDirectory
from monkeyrun.training.evaluation import Evaluation, write_outputs
from monkeyrun.training.loop import Loop
from monkeyrun.training.reporter import Reporter
from monkeyrun.training.signals import deferring_signals
from monkeyrun.training.validation import dataset_tag
from monkeyrun.training.weights import Checkpoint, save_parts, save_weights, weights_path

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The command's flags."""

    overwrite: bool = False
    resume: bool = False
    only_init: bool = False
    device: str = "cpu"
    threads: int | None = None


def train(path: str, overrides: Overrides, options: Options) -> None:
    device = machine.choose_device(options.device)
    with machine.joined_processes(device) as group, ExitStack() as stack:
        log_file = stack.enter_context(logs.LogFile(quiet=not group.leads))
        now = group.from_leader(timestamp())
        configuration = Configuration.read(path, overrides, now, continuing=options.resume)
        Job(configuration, options, device, group, stack, log_file).run()


class Job:
    """One attempt at a run. Nothing in the directory changes until all checks have passed."""

    def __init__(
        self,
        configuration: Configuration,
        options: Options,
        device: torch.device,
        group: Group,
        stack: ExitStack,
        log_file: logs.LogFile,
    ) -> None:
        self.configuration = configuration
        self.options = options
        self.device = device
        self.group = group
        self.stack = stack
        self.log_file = log_file
        self.directory = OutputDirectory(str(configuration.main.get("output")))

    def run(self) -> None:
        configuration, directory = self.configuration, self.directory
        resuming = self._on_leader(lambda: self.options.resume and directory.has_state())
        stored = directory.manifest.assets() if resuming else Assets()
        builder = check_text(configuration, stored, resuming=resuming)
        self._on_leader(self._claim_directory)
        if self.options.only_init:
            self._on_leader(self._init_only)
            return
        state = self._on_leader(directory.load_state) if resuming else None
        if state is not None:
            changes.check_changes(
                configuration, state["identity"], changes.identity(configuration, {}, Assets())
            )
        machine.use_threads(self.options.threads or configuration.threads)

        prepared = Preparation(configuration, builder, self.device, self.group)
        data = prepared.fingerprints()
        identity = changes.identity(configuration, data, builder.assets)
        if state is None:
            prepared.warm_start()
        else:
            changes.check_changes(configuration, state["identity"], identity)
            changes.log_changes(state["identity"], identity)
        prepared.read_data(streams_too=False)
        self.group.add([0])  # all have read what the old run held
        self._on_leader(lambda: self._open_directory(prepared, data, resuming))
        self._train(prepared, identity, state)

    def _on_leader(self, action: Callable[[], T]) -> T:
        """Does something in one process, and gives all of them its result or its error."""
        outcome: tuple[Any, str | None] = None, None
        if self.group.size == 1:
            return action()
        if self.group.leads:
            try:
                outcome = action(), None
            except UserError as error:
                outcome = None, str(error)
        result, message = self.group.from_leader(outcome)
        if message is not None:
            raise UserError(message)
        return result  # type: ignore[no-any-return]

    def _claim_directory(self) -> None:
        directory, options, main = self.directory, self.options, self.configuration.main
        try:
            self.stack.enter_context(directory.locked())
        except UserError as error:
            raise main.error("output", error.cause, error.fix) from None
        if options.resume and directory.has_state():
            return
        for path in directory.files_in_the_way():
            cause = f"the run would write over {path}, which no run has made"
            raise main.error("output", cause, "rename that file, or choose another output")
        # What was killed before its first save is resumed by starting it again.
        unfinished = directory.manifest.path.exists() and not weights_path(directory.final).exists()
        if options.resume and directory.has_run() and not unfinished:
            cause = f"the model in {directory.path} has no state to resume from"
            raise main.error("output", cause, "start from its weights with initial_variables")
        may_replace = options.resume or options.overwrite or main.get("overwrite_output_dir")
        if directory.has_run() and not may_replace:
            fix = "continue it with --resume, or set it aside and start afresh with -f"
            raise main.error("output", f"{directory.path} already holds a run", fix)

    def _init_only(self) -> None:
        if not (self.options.resume and self.directory.has_state()):
            original = self.configuration.path.read_bytes()
            self.directory.set_run_aside()
            self._write_configuration(original)

    def _open_directory(self, prepared: Preparation, data: dict[str, Any], resuming: bool) -> None:
        directory, builder = self.directory, prepared.experiment.builder
        # These may lie in the run that is about to move.
        original = self.configuration.path.read_bytes()
        files = directory.manifest.compose(builder, time=self.configuration.time, data=data)
        if not resuming:
            outputs = (path for d in prepared.scored for path, _ in d.outputs.values())
            directory.set_run_aside(outputs)
        self._write_configuration(original)
        for name, content in files.items():
            write_bytes(directory.path / name, content)
        self.log_file.open(directory.path / "experiment.log")

    def _write_configuration(self, original: bytes) -> None:
        folder = self.directory.path
        write_bytes(folder / "original.ini", original)
        write_text(folder / "experiment.ini", self.configuration.written.render())
        write_text(folder / "resolved.ini", self.configuration.resolved.render())
        write_text(folder / "args", shlex.join(["monkeyrun", *sys.argv[1:]]) + "\n")

    def _train(
        self, prepared: Preparation, identity: dict[str, Any], state: dict[str, Any] | None
    ) -> None:
        settings, directory = prepared.settings, self.directory
        reporter = None
        if self.group.leads:
            records = None if state is None else state["reporter"]
            reporter = self.stack.enter_context(closing(Reporter(directory.path, records)))

        def save(state: dict[str, Any]) -> None:
            directory.save_state(state | {"identity": identity})

        loop = Loop(settings, prepared.train_dataset, prepared.rig, reporter, save)
        logs.introduce(prepared, self.group.size)
        if state is not None:
            loop.load_state_dict(state)
            state.clear()
            log.info("resuming after step %d", loop.step)
        elif reporter is not None:
            tags = ["train/loss"] + [f"val/{metric.key}" for metric in settings.metrics]
            reporter.board.hyperparameters(self._hyperparameters(), tags)
        if self.group.leads and not loop.is_done():
            directory.retire_averages()
        with deferring_signals() as stop:
            loop.run(stop)
            with loop.average.applied():
                self._on_leader(lambda: self._save_final(prepared, loop.step))
            if signal := max(self.group.gather(stop.signal)):  # it came after the last update
                raise Stopped(signal, loop.step)
        self._test(prepared, loop)

    def _hyperparameters(self) -> dict[str, Any]:
        return {
            f"{section.name}.{key}": (
                entry.value if type(entry.value) in (bool, int, float, str) else render(entry.value)
            )
            for section in self.configuration.resolved
            for key, entry in section.entries.items()
        }

    def _save_final(self, prepared: Preparation, step: int) -> None:
        model, settings = prepared.experiment.model, prepared.settings
        save_weights(model, self.directory.final, step=step)
        if not settings.val_dataset:  # there was never a best score to save them at
            save_parts(model, step=step)
        if settings.visualize_embeddings:
            write_embeddings(self.directory.path, settings.visualize_embeddings)

    def _test(self, prepared: Preparation, loop: Loop) -> None:
        experiment, settings = prepared.experiment, prepared.settings
        checkpoints = loop.validation.checkpoints
        best = self.group.from_leader(checkpoints.best if checkpoints else None)
        prefix = best.prefix if best else self.directory.final
        datasets = list(settings.test_datasets or ())
        # Probes end with a table in any case. The validation sets' scores are on record already.
        is_probing = any(isinstance(runner, ProbeRunner) for runner in experiment.runners)
        if scored := datasets or settings.val_datasets * is_probing:
            Checkpoint.read(prefix, experiment.model).load(experiment.model)
        for index, dataset in enumerate(scored):
            evaluation = Evaluation([experiment.member], settings, dataset.series, self.group)
            results = evaluation.run(dataset)
            if loop.reporter is None:
                continue
            if datasets:
                tag = dataset_tag("test", index, datasets)
                loop.reporter.report("test", loop.moment(), results.scores, dataset.name, tag)
                write_outputs(dataset, results)
            for report in probe_reports(evaluation.runners, dataset.name, results.scores):
                log.info("%s", report.as_text())
                report.write(self.directory.path)
        logs.conclude(self.directory.path, prefix, loop.validation.key, best, loop.moment())
