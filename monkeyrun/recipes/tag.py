"""A label for each word."""

from monkeyrun.errors import Location, UserError
from monkeyrun.files import read_lines
from monkeyrun.readers.conllu_reader import conllu_reader, token_per_line_reader
from monkeyrun.recipes import ini


def write(request: ini.Request) -> str:
    lines = (line.strip() for line in read_lines(request.train))
    first = next((line for line in lines if line and (line[0] != "#" or line[1:2] == "\t")), "")
    width = len(first.split("\t") if "\t" in first else first.split())
    if width < 2:
        fix = "give CoNLL-U, or a word and its tag on each line with a blank line after a sentence"
        raise UserError("found no tags", fix, where=Location(request.train))
    if width == 10:
        kind, columns, reader = "conllu_reader", ('"form"', '"upos"'), conllu_reader("upos")
    else:
        kind, columns, reader = (
            "token_per_line_reader",
            ("1", str(width)),
            token_per_line_reader(width),
        )
    sentences = list(reader([request.train]))
    tags = {tag for sentence in sentences for tag in sentence}
    are_spans = all(tag == "O" or tag.partition("-")[0] in ("B", "I") for tag in tags)
    scores = ["Accuracy", "BIOF1Score"] if are_spans else ["Accuracy"]
    evaluation = "[" + ", ".join(f'("tags", evaluators.{score})' for score in scores) + "]"
    budget = ini.Budget(len(sentences), 16, epochs=25, least=500, most=30_000)
    readers = (
        f"[{series}_column]\nclass=readers.conllu_reader.{kind}\ncolumn={column}\n"
        for series, column in zip(("words", "tags"), columns, strict=True)
    )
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
            *readers,
            ini.columns_of_one_file(request, ["words", "tags"], len(sentences)),
            *map(ini.vocabulary_section, ["words", "tags"]),
            model,
            ini.trainer_sections("tagger", 0.004, budget),
        ]
    )
