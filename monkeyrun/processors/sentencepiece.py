"""SentencePiece's subwords (Kudo and Richardson 2018), in which `▁` starts a word."""

from __future__ import annotations

import re
from collections.abc import Sequence

from monkeyrun.errors import UserError, import_extra
from monkeyrun.files import Asset
from monkeyrun.processors.helpers import split_at_spaces

_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")


class SentencePiecePreprocessor:
    """Splits a sentence into the pieces of a trained model."""

    def __init__(self, model_file: Asset) -> None:
        self._model = import_extra("sentencepiece", "subwords").SentencePieceProcessor()
        try:
            self._model.load(str(model_file))
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"{model_file} cannot be read as a SentencePiece model: {error}",
                "name the .model file, not the .vocab",
                key="model_file",
            ) from None

    def __call__(self, sentence: Sequence[str]) -> list[str]:
        text = sentence.strip() if isinstance(sentence, str) else " ".join(sentence)
        return list(self._model.encode(text, out_type=str))


class SentencePiecePostprocessor:
    """Joins pieces, byte pieces too, into words. It needs no model."""

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        texts = (b"".join(map(_bytes, pieces)).decode(errors="replace") for pieces in sentences)
        return [split_at_spaces(text.replace("▁", " ")) for text in texts]


def _bytes(piece: str) -> bytes:
    byte = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(byte[1]) if byte else piece.encode()
