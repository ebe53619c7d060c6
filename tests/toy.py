"""A small experiment, reversing strings of letters, and ways to run commands on it."""

import json
import random
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

INI = """\
[main]
output="out"
batch_size=8
epochs=2
train_dataset=<train>
val_dataset=<val>
trainer=<trainer>
runners=[<runner>]
evaluation=[("target", evaluators.Accuracy)]
logging_period=4
validation_period=6

[train]
class=dataset.load
series=["source", "target", "tags", "label"]
data=["train.source", "train.target", "train.tags", "train.label"]
shuffled=True

[val]
class=dataset.load
series=["source", "target", "tags", "label"]
data=["val.source", "val.target", "val.tags", "val.label"]

[letters]
class=vocabulary.from_dataset
datasets=[<train>]
series_ids=["source", "tags", "label"]
max_size=50

[encoder]
class=encoders.SentenceEncoder
vocabulary=<letters>
data_id="source"
embedding_size=8
rnn_size=8
dropout=0.1

[attention]
class=attention.Attention
encoder=<encoder>

[decoder]
class=decoders.Decoder
encoders=[<encoder>]
attentions=[<attention>]
vocabulary=<letters>
data_id="target"
max_output_len=8
embedding_size=8
rnn_size=16
dropout=0.1

[optimizer]
class=torch.optim.Adam
lr=0.02

[trainer]
class=trainers.CrossEntropyTrainer
decoders=[<decoder>]
optimizer=<optimizer>
clip_norm=1.0

[runner]
class=runners.GreedyRunner
decoder=<decoder>
output_series="target"
"""

TAGGER = """
[tagger]
class=decoders.SequenceLabeler
encoders=[<encoder>]
vocabulary=<letters>
data_id="tags"
"""


def tagger_behind_a_view(part):
    """The sections that `TAGGING` trains and scores."""
    return f"""
[view]
class=model.gradient_blocking.TemporalStatefulView
blocked_object=<{part}>
{TAGGER.replace("<encoder>", "<view>")}
[labels]
class=runners.LabelRunner
decoder=<tagger>
output_series="tags"
"""


TAGGING = ["trainer.decoders=[<tagger>]", "runners=[<labels>]", "evaluation=[]"]


def write_data(folder=".", train=50, val=11):
    generator = random.Random(0)
    for split, count in (("train", train), ("val", val)):
        words = [generator.choices("abcde", k=generator.randint(1, 5)) for _ in range(count)]
        series = {
            "source": words,
            "target": [word[::-1] for word in words],
            "tags": [["V" if letter in "ae" else "C" for letter in word] for word in words],
            "label": [["V" if word[0] in "ae" else "C"] for word in words],
        }
        for name, items in series.items():
            Path(folder, f"{split}.{name}").write_text("".join(" ".join(i) + "\n" for i in items))


def sets(*settings):
    return [argument for setting in settings for argument in ("-s", setting)]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def weights(directory="out", prefix="variables.data.final"):
    return load_file(Path(directory, f"{prefix}.safetensors"))


def differing(first, second):
    """The keys of `first` whose tensors are not bit-identical in `second`."""
    return {key for key in first if not torch.equal(first[key], second[key])}


def reports(directory="out", kind=None):
    rows = map(json.loads, Path(directory, "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if kind in (None, row["kind"])]


def events(directory="out"):
    """Every value in the event files as (step, value), with nothing purged."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    files = sorted(Path(directory).glob("events.*"))
    loaded = (event for path in files for event in LegacyEventFileLoader(str(path)).Load())
    return [(event.step, value) for event in loaded for value in event.summary.value]
