"""A label for each word."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from monkeyrun.config.values import render
from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.readers.conllu_reader import conllu_reader, token_per_line_reader
from monkeyrun.readers.reader import FileReader
from monkeyrun.recipes import ini


@dataclass(frozen=True)
class Corpus:
    """Each sentence's tags, and the sections that read the series `words` and `tags`."""

    tags: list[list[str]]
    reader_sections: list[str]

    @property
    def tag_set(self) -> set[str]:
        return {tag for sentence in self.tags for tag in sentence}

    @classmethod
    def read(cls, path: str) -> Self:
        lines = (line.strip() for line in read_lines(path))
        first = next((line for line in lines if line and (line[0] != "#" or line[1:2] == "\t")), "")
        width = len(first.split("\t") if "\t" in first else first.split())
        if width < 2:
            fix = "give CoNLL-U, or lines of a word and its tag, with a blank one after a sentence"
            raise UserError("found no tags", fix, where=Location(path))
        reader: Callable[[Any], FileReader] = (
            conllu_reader if width == 10 else token_per_line_reader
        )
        words, tags = ("form", "upos") if width == 10 else (1, width)
        sections = [
            f"[{series}_column]\nclass=readers.conllu_reader.{reader.__name__}\n"
            f"column={render(column)}\n"
            for series, column in (("words", words), ("tags", tags))
        ]
        return cls(list(reader(tags)([path])), sections)


def write(request: ini.Request) -> str:
    corpus = Corpus.read(request.train)
    are_spans = all(tag == "O" or tag.partition("-")[0] in ("B", "I") for tag in corpus.tag_set)
    scores = ["Accuracy", "BIOF1Score"] if are_spans else ["Accuracy"]
    evaluation = "[" + ", ".join(f'("tags", evaluators.{score})' for score in scores) + "]"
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
            ini.main_section(request, "tag", evaluation, budget),
            *corpus.reader_sections,
            ini.columns_of_one_file(request, ["words", "tags"], len(corpus.tags)),
            *map(ini.vocabulary_section, ["words", "tags"]),
            model,
            ini.trainer_sections("tagger", 0.004, budget),
        ]
    )
