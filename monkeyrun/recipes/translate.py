"""Sentences to sentences, through learnt subwords."""

from monkeyrun.config.values import render
from monkeyrun.errors import UserError
from monkeyrun.files import read_lines
from monkeyrun.recipes import ini

_SIDES = ("source", "target")


def write(request: ini.Request) -> str:
    files = {split: _pair(argument) for split, argument in request.splits().items()}
    source, target = ([len(line.split()) for line in read_lines(path)] for path in files["train"])
    if len(source) != len(target) or not source:
        counts = (
            f"{files['train'][0]} has {len(source)} lines, and {files['train'][1]} {len(target)}"
        )
        raise UserError(counts, "give each sentence and its translation the same line")
    words = sum(target)
    # A subword should be seen often enough to be learnt.
    subwords = min(max(round(words / 80, -2), 300), 16_000)
    size, dropout = (256, 0.3) if words < 3_000_000 else (512, 0.15)
    limit = 2 * ini.length_limit(source + target)
    budget = ini.Budget(len(source), 64, epochs=18, least=1000, most=300_000)
    data = {
        split: [*map(render, paths), *(f'(<{side}_splitter>, "{side}")' for side in _SIDES)]
        for split, paths in files.items()
    }
    series = [*_SIDES, *(f"{side}_pieces" for side in _SIDES)]
    tokenized = _is_tokenized(files["train"][1])
    splitters = (
        f"""\
[{side}_vocabulary]
class=processors.sentencepiece.learn_vocabulary
files=[{render(path)}]
size={subwords:.0f}

[{side}_splitter]
class=processors.sentencepiece.SentencePiecePreprocessor
vocabulary=<{side}_vocabulary>
"""
        for side, path in zip(_SIDES, files["train"], strict=True)
    )
    model = f"""\
[joiner]
class=processors.sentencepiece.SentencePiecePostprocessor

; The references {"are tokenized already" if tokenized else "are raw text, which BLEU tokenizes"}.
[BLEU]
class=evaluators.SacreBLEUEvaluator
tokenize="{"none" if tokenized else "13a"}"
force=True

[encoder]
class=encoders.SentenceEncoder
vocabulary=<source_vocabulary>
data_id="source_pieces"
max_input_len={limit}
embedding_size={size}
rnn_size={size}
rnn_cell="NematusGRU"
dropout={dropout}

[attention]
class=attention.Attention
encoder=<encoder>
state_size={size}

[output_layer]
class=decoders.output_projection.nonlinear_output
output_size={size}
dropout={dropout}

; The decoder of Nematus. Tied embeddings halve the parameters that rare words have to fill.
[decoder]
class=decoders.Decoder
encoders=[<encoder>]
attentions=[<attention>]
conditional_gru=True
vocabulary=<target_vocabulary>
data_id="target_pieces"
max_output_len={limit}
embedding_size={size}
tie_embeddings=True
rnn_size={size}
rnn_cell="NematusGRU"
output_projection=<output_layer>
dropout={dropout / 2}
drop_state=False
label_smoothing=0.1
suppress_unk=True
"""
    return "\n".join(
        [
            ini.main_section(request, "translate", '[("target", <BLEU>)]', budget),
            ini.dataset_sections(request, series, data, len(source)),
            "; Subwords are learnt when training starts, and stored with the run.",
            *splitters,
            model,
            ini.trainer_sections("decoder", 0.002, budget),
            ini.beam_sections("target", limit, 1.0, "postprocess=<joiner>\n"),
        ]
    )


def _pair(argument: str) -> list[str]:
    paths = argument.split(",")
    if len(paths) != 2:
        raise UserError(f"{argument} is not two files", "write SOURCE,TARGET with one comma")
    return paths


def _is_tokenized(path: str) -> bool:
    endings = [line.rstrip()[-2:] for line in read_lines(path) if line.rstrip().endswith(".")]
    return 2 * endings.count(" .") > len(endings)
