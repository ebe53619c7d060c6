"""What each layer of a frozen encoder knows about the tags of words."""

import math
from pathlib import Path
from statistics import fmean

import torch

from monkeyrun.config.values import render
from monkeyrun.errors import UserError, suggest
from monkeyrun.experiment.excerpt import encoders_of
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.model.sequence import text_inputs
from monkeyrun.model.stateful import TemporalStateful
from monkeyrun.recipes import ini
from monkeyrun.recipes.tag import Corpus

DEFAULT_MODEL = "distilbert/distilbert-base-uncased"
_WORDS_IN_A_BATCH = 400
_LEAST_UPDATES = 1000


def write(request: ini.Request) -> str:
    corpus = Corpus.read(*request.splits().values())
    model = request.model or DEFAULT_MODEL
    if Path(model).is_file():  # an experiment's INI
        model = str(StoredModel(model).directory.path)
    is_run = any(Path(model, name).is_file() for name in ("resolved.ini", "experiment.ini"))
    encoder, lowercases = (
        _of_run(model, request.trust_code) if is_run else (_pretrained(model), False)
    )
    derived = {"control": '(<control_task>, "words")'}
    if lowercases:
        derived["lower"] = '(processors.helpers.lowercase, "words")'
    test = "test_datasets=[<test>]\n" if request.test else ""
    batch_size = max(round(_WORDS_IN_A_BATCH / fmean(map(len, corpus.tags))), 1)
    main = f"""\
[main]
name="probe"
output={render(request.output)}
train_dataset=<train>
val_dataset=<dev>
{test}trainer=<trainer>
runners=[<runner>]
; About {_WORDS_IN_A_BATCH} words.
batch_size={batch_size}
; Ten, or as many as make {_LEAST_UPDATES:,} updates. If the loss still falls fast, train longer.
epochs={max(10, math.ceil(_LEAST_UPDATES / math.ceil(len(corpus.tags) / batch_size)))}
logging_period=100
; Validation follows the last update. Each earlier one would save the whole encoder again.
validation_period="9d"
"""
    control = f"""\
; A random label for each word type. What a probe learns of these, it has merely memorised.
[control_task]
class=processors.control.ControlTask
labels={len(corpus.tag_set)}
"""
    probes = """\
; The encoder runs once for each sentence. Other runs may share the folder, and you may delete it.
[cached]
class=model.cache.Cached
encoder=<encoder>
directory="cache"

[frozen]
class=model.gradient_blocking.TemporalStatefulView
blocked_object=<cached>

; Two linear probes on each layer. For probes with a hidden layer: -s probes.hidden_dim=N
[probes]
class=decoders.LayerProbes
encoder=<frozen>
vocabulary=<tags_vocabulary>
data_id="tags"
control_vocabulary=<control_vocabulary>
control_id="control"

[optimizer]
class=torch.optim.Adam
lr=0.001

[trainer]
class=trainers.CrossEntropyTrainer
decoders=[<probes>]
optimizer=<optimizer>

[baseline]
class=runners.probe_runner.most_frequent_tags
dataset=<train>
words_id="words"
tags_id="tags"

[runner]
class=runners.ProbeRunner
decoder=<probes>
output_series="tags"
baseline=<baseline>
words_id="words"
"""
    return "\n".join(
        [
            main,
            *corpus.reader_sections,
            control,
            ini.columns_of_one_file(request, ["words", "tags"], len(corpus.tags), derived),
            *map(ini.vocabulary_section, ["tags", "control"]),
            f"; For its untrained twin: -s encoder.random_init=True\n{encoder}",
            probes,
        ]
    )


def _pretrained(model: str) -> str:
    folder = Path(model).parent
    if folder.name and folder.is_dir() and not Path(model).is_dir():
        fix = suggest(Path(model).name, (path.name for path in folder.iterdir()))
        raise UserError(f"there is no folder {model}", fix[:300])
    return f"""\
[encoder]
class=encoders.pretrained.TextEncoder
model={render(model)}
data_id="words"
"""


def _of_run(directory: str, trust_code: bool) -> tuple[str, bool]:
    """The section of the run's deepest encoder of text, and whether that knows only lower case."""
    stored = StoredModel(directory, trust_code=trust_code)
    encoders = encoders_of(stored.build(torch.device("cpu"), ["trainer"]))
    depths = {
        name: len(part.layer_sizes)
        for name, part in encoders.items()
        if isinstance(part, TemporalStateful)
    }
    if not depths:
        raise UserError(f"the run in {directory} has no encoder of sequences", "name another")
    name = max(depths, key=depths.__getitem__)
    texts = text_inputs(encoders[name])
    letters = "".join(word for text in texts for word in text.vocabularies[0].words[4:])
    lowercases = letters.islower()
    section = f"""\
[encoder]
class=model.trained.from_experiment
directory={render(directory)}
part={render(name)}
"""
    section += "trust_code=True\n" * trust_code
    if lowercases:
        section += '; The run has seen only lower case.\ndata_id="lower"\n'
    else:
        section += 'data_id="words"\n'
    return section + 'subword_pooling="first"\n' * bool(texts), lowercases
