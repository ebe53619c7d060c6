"""Sentences to sentences, through learnt subwords."""

import math
from dataclasses import dataclass
from typing import Self

from monkeyrun.config.values import render
from monkeyrun.errors import UserError
from monkeyrun.files import read_lines
from monkeyrun.recipes import ini

_SIDES = ("source", "target")


@dataclass(frozen=True)
class _Text:
    """One side of the corpus. In a script without spaces, two characters count as a word."""

    lengths: list[int]
    characters: int
    has_spaces: bool
    is_tokenized: bool

    @classmethod
    def read(cls, path: str) -> Self:
        words, letters = [], []
        characters: set[str] = set()
        stops = spaced_stops = 0
        for line in map(str.strip, read_lines(path)):
            words.append(len(line.split()))
            letters.append(len(line))
            characters.update(line)
            stops, spaced_stops = stops + line.endswith("."), spaced_stops + line.endswith(" .")
        has_spaces = sum(words) - len(words) > 0.04 * sum(letters)
        lengths = words if has_spaces else [math.ceil(count / 2) for count in letters]
        return cls(lengths, len(characters), has_spaces, 2 * spaced_stops > stops)

    def bleu_tokenizer(self) -> tuple[str, str]:
        """sacrebleu's name for it, and the reason."""
        if not self.has_spaces:
            return "char", "have no spaces, so BLEU counts characters"
        if self.is_tokenized:
            return "none", "are tokenized already"
        return "13a", "are raw text, which BLEU tokenizes"


def write(request: ini.Request) -> str:
    files = {split: _pair(argument) for split, argument in request.splits().items()}
    texts = list(map(_Text.read, files["train"]))
    source, target = (text.lengths for text in texts)
    if len(source) != len(target) or not source:
        counts = (
            f"{files['train'][0]} has {len(source)} lines, and {files['train'][1]} {len(target)}"
        )
        raise UserError(counts, "give each sentence and its translation the same line")
    words = sum(target)
    # A subword should be seen often enough to be learnt.
    subwords = min(max(100 * round(words / 8000), 300), 16_000)
    size, dropout = (256, 0.3) if words < 3_000_000 else (512, 0.15)
    limit = 2 * ini.length_limit(source + target)
    budget = ini.Budget(len(source), 64, epochs=18, least=1000, most=300_000)
    data = {
        split: [*map(render, paths), *(f'(<{side}_splitter>, "{side}")' for side in _SIDES)]
        for split, paths in files.items()
    }
    series = [*_SIDES, *(f"{side}_pieces" for side in _SIDES)]
    tokenizer, reason = texts[1].bleu_tokenizer()
    splitters = (
        f"""\
[{side}_vocabulary]
class=processors.sentencepiece.learn_vocabulary
files=[{render(path)}]
size={max(subwords, text.characters + subwords // 2)}

[{side}_splitter]
class=processors.sentencepiece.SentencePiecePreprocessor
vocabulary=<{side}_vocabulary>
"""
        for side, path, text in zip(_SIDES, files["train"], texts, strict=True)
    )
    model = f"""\
[joiner]
class=processors.sentencepiece.SentencePiecePostprocessor

; The references {reason}.
[BLEU]
class=evaluators.SacreBLEUEvaluator
tokenize="{tokenizer}"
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
