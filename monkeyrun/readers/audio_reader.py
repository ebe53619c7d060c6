"""The reader of sound files."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from monkeyrun.errors import UserError, import_extra
from monkeyrun.readers.reader import FileReader, listed_files_reader

# Asked for its own type, libsndfile does not scale a sample. All other types decode to int16.
_SAMPLE_TYPES = {"FLOAT": "float32", "DOUBLE": "float64", "PCM_24": "int32", "PCM_32": "int32"}


class Audio(NamedTuple):
    """Samples a second, and the samples: (time,), or (time, channels) if there are several."""

    rate: int
    data: NDArray[Any]


def audio_reader(prefix: str = "", audio_format: Literal["wav", "sph"] = "wav") -> FileReader:
    """Each line names a sound file under `prefix`. An item is its rate and its unscaled samples.

    A file's own header tells WAV from SPHERE or FLAC, so `audio_format` has no effect.
    """

    def load(path: Path) -> Audio:
        soundfile = import_extra("soundfile", "audio")
        try:
            with soundfile.SoundFile(path) as file:
                samples = file.read(file.frames, _SAMPLE_TYPES.get(file.subtype, "int16"))
                return Audio(file.samplerate, samples)
        except (soundfile.SoundFileError, TypeError) as error:
            fix = "convert it to WAV; SPHERE compressed with shorten needs the program sph2pipe"
            raise UserError(f"{path} cannot be read as sound: {error}", fix) from None

    return listed_files_reader(load, prefix)
