"""A label for each word."""

import logging
from dataclasses import dataclass
from typing import Self

from monkeyrun.config.values import render
from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.readers.conllu_reader import conllu_reader, token_per_line_reader
from monkeyrun.recipes import ini

log = logging.getLogger(__name__)

_WORD_TITLES = frozenset({"word", "words", "token", "tokens", "form"})
_TAG_TITLES = frozenset({"tag", "tags", "label", "labels", "pos", "upos", "ner"})


@dataclass(frozen=True)
class Corpus:
    """Each sentence's tags, and the sections that read the series `words` and `tags`."""

    tags: list[list[str]]
    reader_sections: list[str]

    @property
    def tag_set(self) -> set[str]:
        return {tag for sentence in self.tags for tag in sentence}

    @classmethod
    def read(cls, path: str, *others: str) -> Self:
        """The `others` are to be read in the same way."""
        first = _first_cells(path)
        if len(first) < 2:
            fix = "give CoNLL-U, or lines of a word and its tag, with a blank one after a sentence"
            raise UserError("found no tags", fix, where=Location(path))
        for other in others:
            if _is_header(_first_cells(other)) != _is_header(first):
                cause = "only one of this file and the training file has a header"
                raise UserError(cause, "give all files one, or none", where=Location(other, 1))
        is_conllu = len(first) == 10 and not _is_header(first)
        corpus = cls._of_conllu(path) if is_conllu else cls._of_columns(path, first)
        if len(corpus.tags) < 2:
            fix = "put a blank line after each sentence"
            raise UserError("the whole file is one sentence", fix, where=Location(path))
        if len(corpus.tag_set) < 2:
            cause = f"every word has the tag {min(corpus.tag_set)}"
            raise UserError(cause, "give a file that is tagged", where=Location(path))
        log.info("%d tags, such as %.60s", len(corpus.tag_set), " ".join(corpus.tags[0]))
        return corpus

    @classmethod
    def _of_conllu(cls, path: str) -> Self:
        for column in ("upos", "xpos"):
            tags = list(conllu_reader(column)([path]))
            if any(tag != "_" for sentence in tags for tag in sentence):
                break
        return cls(tags, _sections("conllu_reader", "form", column))

    @classmethod
    def _of_columns(cls, path: str, first: list[str]) -> Self:
        header, last = _is_header(first), len(first)
        leading = token_per_line_reader(1, header=header)([path])
        are_numbered = last > 2 and all(cell.isdecimal() for cells in leading for cell in cells)
        sections = _sections("token_per_line_reader", 1 + are_numbered, last)
        tags = list(token_per_line_reader(last, header=header)([path]))
        return cls(tags, [section + "header=True\n" * header for section in sections])


def _first_cells(path: str) -> list[str]:
    lines = (line.strip() for line in read_lines(path))
    first = next((line for line in lines if line and (line[0] != "#" or line[1:2] == "\t")), "")
    return first.split("\t") if "\t" in first else first.split()


def _is_header(cells: list[str]) -> bool:
    names = set(map(str.casefold, cells))
    return bool(names & _WORD_TITLES and names & _TAG_TITLES)


def _sections(reader: str, words: str | int, tags: str | int) -> list[str]:
    return [
        f"[{series}_column]\nclass=readers.conllu_reader.{reader}\ncolumn={render(column)}\n"
        for series, column in (("words", words), ("tags", tags))
    ]


def write(request: ini.Request) -> str:
    corpus = Corpus.read(*request.splits().values())
    are_spans = all(tag == "O" or tag.partition("-")[0] in ("B", "I") for tag in corpus.tag_set)
    scores = ["Accuracy", "BIOF1Score"] if are_spans else ["Accuracy"]
    budget = ini.Budget(len(corpus.tags), 16, epochs=25, least=500, most=30_000)
    model = """\
; In training, a word that occurs once is unknown half of the time, so that spelling is learnt too.
[words]
class=model.sequence.EmbeddedSequence
vocabulary=<words_vocabulary>
data_id="words"
embedding_size=64

[spelt_words]
class=encoders.characters.CharacterEncoder
input_sequence=<words>
embedding_size=48
rnn_size=96

[encoder]
class=encoders.RecurrentEncoder
input_sequence=<spelt_words>
rnn_layers=[(128, "bidirectional", "LSTM"), (128, "bidirectional", "LSTM")]
add_residual=True
dropout=0.4

[tagger]
class=decoders.SequenceLabeler
encoders=[<encoder>]
vocabulary=<tags_vocabulary>
data_id="tags"

[runner]
class=runners.LabelRunner
decoder=<tagger>
output_series="tags"
"""
    return "\n".join(
        [
            ini.main_section(request, "tag", ini.evaluation("tags", scores), budget),
            *corpus.reader_sections,
            ini.columns_of_one_file(request, ["words", "tags"], len(corpus.tags)),
            *map(ini.vocabulary_section, ["words", "tags"]),
            model,
            ini.trainer_sections("tagger", 0.004, budget),
        ]
    )
