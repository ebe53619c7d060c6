"""A label for each text."""

from statistics import fmean

from monkeyrun.errors import Location, UserError
from monkeyrun.recipes import ini
from monkeyrun.recipes.symbols import Symbols, characters
from monkeyrun.recipes.tables import Table

_SPELT_WORDS = """\
[embedded]
class=model.sequence.EmbeddedSequence
vocabulary=<text_vocabulary>
data_id="text"
max_length={limit}
embedding_size=128

; A word that is unknown, or has punctuation attached, still has its spelling.
[input]
class=encoders.characters.CharacterEncoder
input_sequence=<embedded>
embedding_size=32
rnn_size=64
"""
_CHARACTERS = """\
[input]
class=model.sequence.EmbeddedSequence
vocabulary=<text_vocabulary>
data_id="text"
max_length={limit}
embedding_size=64
"""


def write(request: ini.Request) -> str:
    table = Table.read(*request.splits().values())
    text, label = _roles(table, request.train)
    texts, labels = table.columns[text], table.columns[label]
    of_words = fmean(len(cell.split()) for cell in texts) >= 4
    symbols = Symbols("Words.", None) if of_words else characters(texts)
    reason = f"Labels: {len(set(labels)):,} different ones."
    whole = None
    if any(" " in cell for cell in labels):
        whole = next(mark for mark in "|~^¦\x1f" if mark not in "".join(labels))
        reason += " The separator keeps each in one piece."
    limit = min(ini.length_limit(symbols.lengths(texts)), 1000)
    budget = ini.Budget(len(texts), 32, epochs=6, least=300, most=30_000)
    model = """\
[encoder]
class=encoders.RecurrentEncoder
input_sequence=<input>
rnn_layers=[(128, "bidirectional", "NematusGRU")]
dropout=0.2

[strongest]
class=encoders.pooling.SequenceMaxPooling
input_sequence=<encoder>

[classifier]
class=decoders.Classifier
encoders=[<encoder>, <strongest>]
vocabulary=<label_vocabulary>
data_id="label"
layers=[]

[runner]
class=runners.GreedyRunner
decoder=<classifier>
output_series="label"
"""
    return "\n".join(
        [
            ini.main_section(request, "classify", ini.evaluation("label", ["Accuracy"]), budget),
            *table.reader_sections(
                {"text": (text, symbols), "label": (label, Symbols(reason, whole))}
            ),
            ini.columns_of_one_file(request, ["text", "label"], len(texts)),
            *map(ini.vocabulary_section, ["text", "label"]),
            (_SPELT_WORDS if of_words else _CHARACTERS).format(limit=limit),
            model,
            ini.trainer_sections("classifier", 0.003, budget),
        ]
    )


def _roles(table: Table, path: str) -> tuple[int, int]:
    """The columns of texts and labels: as named, or else the longest and the least varied."""
    columns = table.columns
    text, label = table.named("text"), table.named("label")
    varied = [index for index in table.besides(text) if len(set(columns[index])) > 1]
    if label is None and len(varied) > (text is None):
        label = min(reversed(varied), key=lambda index: len(set(columns[index])))
    if label is None or len(set(columns[label])) < 2:
        fix = "give texts of at least two classes"
        raise UserError("found no column of labels", fix, where=Location(path))
    if text is None:
        text = max(table.besides(label), key=lambda index: sum(map(len, columns[index])))
    return text, label
