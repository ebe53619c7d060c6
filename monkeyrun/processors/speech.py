"""Acoustic features."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from monkeyrun.errors import UserError, import_extra

_shown_warnings: set[str] = set()


class SpeechFeaturesPreprocessor:
    """Features (frames, size) of an item of `audio_reader`, from python_speech_features.

    Each of `delta_order` further blocks of features is the delta of the one before. The other
    arguments are that package's, as are their defaults. Several channels are averaged.
    """

    def __init__(
        self,
        feature_type: Literal["mfcc", "fbank", "logfbank", "ssc"] = "mfcc",
        delta_order: int = 0,
        delta_window: int = 2,
        winlen: float | None = None,
        winstep: float | None = None,
        numcep: int | None = None,
        nfilt: int | None = None,
        nfft: int | None = None,
        lowfreq: float | None = None,
        highfreq: float | None = None,
        preemph: float | None = None,
        ceplifter: int | None = None,
        appendenergy: bool | None = None,
        winfunc: Callable[[int], Any] | None = None,
    ) -> None:
        if delta_order < 0:
            raise UserError(f"delta_order is {delta_order}", "use 0 or more", key="delta_order")
        if delta_window < 1:
            raise UserError(f"delta_window is {delta_window}", "use 1 or more", key="delta_window")
        package = import_extra("python_speech_features", "audio")
        logging.getLogger().addFilter(_is_no_repeat)
        self._features, self._delta = getattr(package, feature_type), package.delta
        self._delta_order, self._delta_window = delta_order, delta_window
        options: dict[str, Any] = {
            "winlen": winlen,
            "winstep": winstep,
            "numcep": numcep,
            "nfilt": nfilt,
            "nfft": nfft,
            "lowfreq": lowfreq,
            "highfreq": highfreq,
            "preemph": preemph,
            "ceplifter": ceplifter,
            "appendEnergy": appendenergy,
            "winfunc": winfunc,
        }
        self._options = {key: value for key, value in options.items() if value is not None}
        for key in self._options:
            if key not in inspect.signature(self._features).parameters:
                raise UserError(f"{feature_type} has no {key}", "remove it", key=key.lower())

    def __call__(self, audio: tuple[int, NDArray[Any]]) -> NDArray[np.float32]:
        if not isinstance(audio, tuple):
            raise UserError("speech features need sound", "read the series with audio_reader")
        rate, samples = audio
        if not len(samples):
            raise UserError("the sound has no samples", "remove the example")
        if self._options.get("highfreq", 0) > rate / 2:
            raise UserError(f"highfreq is over half the sound's rate of {rate}", "lower it")
        mono = samples.mean(1) if samples.ndim > 1 else samples
        features = self._features(mono, rate, **self._options)
        blocks = [features[0] if isinstance(features, tuple) else features]  # fbank adds energies
        for _ in range(self._delta_order):
            blocks.append(self._delta(blocks[-1], self._delta_window))
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """The package warns the root logger of too small an `nfft` for every file. Once is enough."""
    if record.module != "sigproc":
        return True
    is_new = record.getMessage() not in _shown_warnings
    _shown_warnings.add(record.getMessage())
    return is_new
