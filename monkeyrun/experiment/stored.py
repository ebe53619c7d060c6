"""A model that has been trained, given by its INI file or its directory."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path

import torch

from monkeyrun.dataset import Dataset
from monkeyrun.errors import Location, UserError
from monkeyrun.experiment.configuration import Configuration, Overrides
from monkeyrun.experiment.experiment import INFERENCE_KEYS, SCHEMA, Experiment, check_configuration
from monkeyrun.training.directory import OutputDirectory
from monkeyrun.training.weights import Checkpoint

log = logging.getLogger(__name__)

# The keys that say where a part's first weights come from.
_ORIGINS = ("model", "revision", "random_init", "load_checkpoint", "initial_variables")


class StoredModel:
    """Builds an experiment's parts and loads their weights. A directory is not `trusted`."""

    def __init__(
        self, path: str | Path, overrides: Overrides | None = None, trust_code: bool = False
    ) -> None:
        path = Path(path)
        self.trusted = trust_code or not path.is_dir()
        ini = _ini_in(path) if path.is_dir() else path
        self.configuration = Configuration.read(ini, overrides, continuing=not path.is_dir())
        output = path if path.is_dir() else str(self.configuration.main.get("output"))
        self.directory = OutputDirectory(output)
        for setting in overrides.settings if overrides and path.is_dir() else ():
            if setting.partition("=")[0].rpartition(".")[2].strip() in _ORIGINS:
                log.warning(
                    "-s %s has no effect: the weights are those stored in %s", setting, path
                )

    def may_write(self, path: str) -> bool:
        """Outside itself, a directory makes only new files, and none that could run by itself."""
        target = Path(path).resolve()
        if self.trusted or target.is_relative_to(self.directory.path.resolve()):
            return True
        hidden = any(name.startswith(".") for name in target.parts)
        return not (target.is_file() or hidden or target.suffix in (".py", ".pth"))

    def build(
        self,
        device: torch.device,
        more_keys: Iterable[str] = (),
        more_errors: Iterable[UserError] = (),
    ) -> Experiment:
        """The runners, and what `more_keys` of `[main]` lead to. No weights are loaded yet."""
        keys = {*INFERENCE_KEYS, *more_keys}
        stored = self.directory.manifest.assets()
        builder = check_configuration(
            self.configuration, SCHEMA, keys, stored, trusted=self.trusted, more_errors=more_errors
        )
        return Experiment(self.configuration, builder, keys, device)

    def train_dataset(self) -> Dataset | None:
        """That alone, for its preprocessors. Its files stay shut."""
        keys, stored = ["train_dataset"], self.directory.manifest.assets()
        builder = check_configuration(
            self.configuration, SCHEMA, keys, stored, trusted=self.trusted
        )
        return builder.arguments(self.configuration.main, SCHEMA, keys).get("train_dataset")

    def load(self, experiment: Experiment, prefix: str | None = None) -> Experiment:
        checkpoint = Checkpoint.read(
            prefix or self.directory.default_checkpoint(), experiment.model
        )
        checkpoint.load(experiment.model)
        log.info("loaded %s", checkpoint.path)
        return experiment


def _ini_in(directory: Path) -> Path:
    OutputDirectory(directory).manifest.read()  # a newer format is refused before its INI is read
    for name in ("resolved.ini", "experiment.ini"):
        if (directory / name).is_file():
            return directory / name
    fix = "name an experiment's INI file, or the directory that it has written"
    raise UserError("there is no experiment here", fix, where=Location(str(directory)))
