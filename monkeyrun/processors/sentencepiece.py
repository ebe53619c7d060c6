"""SentencePiece's subwords (Kudo and Richardson 2018), in which `▁` starts a word."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from itertools import islice
from unicodedata import normalize

from monkeyrun.bounds import Count
from monkeyrun.errors import UserError, import_extra
from monkeyrun.files import Asset, read_lines
from monkeyrun.processors.helpers import split_at_spaces
from monkeyrun.vocabulary import Vocabulary

_MOST_LINES = 2_000_000
_BYTE_PIECE = re.compile("<0x([0-9A-F]{2})>")


def learn_vocabulary(files: Sequence[str], size: Count, encoding: str = "utf-8") -> Vocabulary:
    """At most `size` subwords, learnt from lines of text by byte-pair encoding.

    The result is stored with the run, and `SentencePiecePreprocessor` takes it as `vocabulary`.
    """
    sentencepiece = import_extra("sentencepiece", "subwords")
    lines = (line for path in files for line in read_lines(path, encoding))
    sample = [" ".join(normalize("NFC", line).split()) for line in islice(lines, _MOST_LINES)]
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=0.99995,
            normalization_rule_name="identity",  # outputs are compared with references as they are
            minloglevel=2,
        )
    except RuntimeError as error:
        cause = f"SentencePiece cannot learn {size} subwords: {str(error).rpartition('] ')[2]}"
        fix = "give it text, and a size above the number of different characters in it"
        raise UserError(cause, fix, key="size") from None
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = map(processor.id_to_piece, range(len(processor)))
    return Vocabulary(pieces, segmenter=model.getvalue())


class SentencePiecePreprocessor:
    """Splits a sentence into the pieces of a `model_file`, or of a learnt `vocabulary`."""

    def __init__(
        self, model_file: Asset | None = None, vocabulary: Vocabulary | None = None
    ) -> None:
        if (model_file is None) == (vocabulary is None):
            raise UserError("set either model_file or vocabulary")
        self._model = import_extra("sentencepiece", "subwords").SentencePieceProcessor()
        try:
            self._model.load(model_file, vocabulary.segmenter if vocabulary else None)
        except (OSError, RuntimeError, TypeError) as error:
            raise UserError(
                f"{model_file or 'the vocabulary'} holds no SentencePiece model: {error}",
                "name the .model file, not the .vocab; or use learn_vocabulary",
                key="model_file" if model_file else "vocabulary",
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
