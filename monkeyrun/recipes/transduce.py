"""Strings to strings: pronunciation, transliteration, and with a column of features inflection."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from monkeyrun.recipes import ini
from monkeyrun.recipes.symbols import features, small_symbols
from monkeyrun.recipes.tables import Table

_FEATURES = """\
[features_encoder]
class=encoders.SentenceEncoder
vocabulary=<features_vocabulary>
data_id="features"
embedding_size=64
rnn_size=64
rnn_cell="LSTM"
dropout=0.1

[features_attention]
class=attention.Attention
encoder=<features_encoder>
"""


def write(request: ini.Request) -> str:
    table = Table.read(*request.splits().values())
    columns = _roles(table)
    cells = {name: table.columns[index] for name, index in columns.items()}
    symbols = {n: (features if n == "features" else small_symbols)(c) for n, c in cells.items()}
    limits = {name: ini.length_limit(symbols[name].lengths(cells[name])) for name in cells}
    examples = len(cells["source"])
    budget = ini.Budget(examples, 64 if examples > 2000 else 32, epochs=40, least=1500, most=20_000)
    size, dropout, decay = (256, 0.3, 0.3) if examples < 50_000 else (384, 0.15, 0.05)
    with_features = "features" in columns
    scores = ["WER", "AccuracySeqLevel"]
    if examples < 1000 or fmean(symbols["target"].lengths(cells["target"])) > 15:
        scores.reverse()  # outputs without any error may be too rare to choose a model by
    model = f"""\
[encoder]
class=encoders.SentenceEncoder
vocabulary=<source_vocabulary>
data_id="source"
max_input_len={limits["source"]}
embedding_size=128
rnn_size={size // 2}
rnn_cell="LSTM"
dropout={dropout}

[attention]
class=attention.Attention
encoder=<encoder>
state_size=128

[decoder]
class=decoders.Decoder
encoders=[<encoder>{", <features_encoder>" * with_features}]
attentions=[<attention>{", <features_attention>" * with_features}]
; Knowing where it looked last keeps the attention moving along the input.
attention_on_input=True
vocabulary=<target_vocabulary>
data_id="target"
max_output_len={limits["target"]}
embedding_size=128
rnn_size={size}
rnn_cell="LSTM"
dropout={dropout}
drop_state=False
label_smoothing=0.1
"""
    return "\n".join(
        [
            ini.main_section(request, "transduce", ini.evaluation("target", scores), budget),
            *table.reader_sections({name: (columns[name], symbols[name]) for name in columns}),
            ini.columns_of_one_file(request, list(columns), examples),
            *map(ini.vocabulary_section, columns),
            *[_FEATURES] * with_features,
            model,
            ini.trainer_sections("decoder", 0.003, budget, decay),
            ini.beam_sections("target", limits["target"], 0.6),
        ]
    )


def _roles(table: Table) -> dict[str, int]:
    """Each series' column: as the header says, or else by their order and their content."""
    source, target, tags = map(table.named, ("source", "target", "features"))
    if len(table.besides(tags)) < 2:  # so they are what is read or written
        tags = None
    if source is None:
        source = table.besides(target, tags)[0]
    if tags is None and len(table.besides(source)) > 1:
        found = [i for i in table.besides(source, target)[:2] if _are_features(table.columns[i])]
        tags = min(reversed(found), key=lambda i: len(set(table.columns[i])), default=None)
    if target is None:
        target = table.besides(source, tags)[0]
    return {"source": source, "target": target} | ({} if tags is None else {"features": tags})


def _are_features(cells: Sequence[str]) -> bool:
    """They repeat, as outputs hardly do: whole, or in a small file at least in their parts."""
    symbols = features(cells)
    parts = Counter(part for own in symbols.split(cells) for part in own)
    parts_repeat = symbols.separator is not None and parts.total() >= max(
        3 * len(parts), 1.5 * len(cells)
    )
    return len(set(cells)) > 1 and (len(set(cells)) <= len(cells) / 2 or parts_repeat)
