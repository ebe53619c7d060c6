"""Strings to strings: pronunciation, transliteration, and with a column of features inflection."""

from collections.abc import Sequence

from monkeyrun.recipes import ini
from monkeyrun.recipes.tables import Symbols, Table, small_symbols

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
    columns = {"source": 0, "target": 1}
    if len(table.columns) > 2:  # features repeat, and outputs hardly do
        features, target = sorted((2, 1), key=lambda index: len(set(table.columns[index])))
        if 1 < len(set(table.columns[features])) <= len(table.columns[features]) / 2:
            columns = {"source": 0, "target": target, "features": features}
    cells = {name: table.columns[index] for name, index in columns.items()}
    symbols = {n: (_features if n == "features" else small_symbols)(c) for n, c in cells.items()}
    limits = {name: ini.length_limit(symbols[name].lengths(cells[name])) for name in cells}
    examples = len(cells["source"])
    budget = ini.Budget(examples, 64 if examples > 2000 else 32, epochs=40, least=1500, most=20_000)
    size, dropout, decay = (256, 0.3, 0.3) if examples < 50_000 else (384, 0.15, 0.05)
    with_features = "features" in columns
    evaluation = '[("target", evaluators.WER), ("target", evaluators.AccuracySeqLevel)]'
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
            ini.main_section(request, "transduce", evaluation, budget),
            *(table.reader_section(name, index, symbols[name]) for name, index in columns.items()),
            ini.columns_of_one_file(request, list(columns), examples),
            *map(ini.vocabulary_section, columns),
            *[_FEATURES] * with_features,
            model,
            ini.trainer_sections("decoder", 0.003, budget, decay),
            ini.beam_sections("target", limits["target"], 0.6),
        ]
    )


def _features(cells: Sequence[str]) -> Symbols:
    separator = max(";|,+ ", key="".join(cells).count)
    return Symbols(
        "Features. For predict, they follow the source after a tab.", separator.strip() or None
    )
