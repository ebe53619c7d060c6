"""Measures what some options gain, as docs/performance.md reports it. Run it on an idle machine."""

import argparse
import json
import math
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path
from statistics import fmean

import torch

from benchmark_layer import Job, median_seconds
from monkeyrun.attention import Attention
from monkeyrun.dataset import Batch, load
from monkeyrun.decoders import Decoder
from monkeyrun.encoders import SentenceEncoder
from monkeyrun.experiment.stored import StoredModel
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.readers.conllu_reader import conllu_reader
from monkeyrun.recipes.probe import DEFAULT_MODEL
from monkeyrun.runners import SaliencyRunner
from monkeyrun.trainers import CrossEntropyTrainer
from monkeyrun.trainers.base_trainer import Rig
from monkeyrun.vocabulary import Vocabulary, from_dataset
from workloads import G2P, MT, prepare_data


def train(arguments: list[str], *settings: str, launcher: str = "") -> list[dict]:
    """The rows of `metrics.jsonl`."""
    command = [sys.executable, *shlex.split(launcher), "-m", "monkeyrun", "train", *arguments, "-f"]
    command += [f"--set={setting}" for setting in (*settings, "output=run")]
    subprocess.run(command, check=True, capture_output=True)
    return [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]


def translation_step(source_words: int, sparse: bool = False, samples: int | None = None) -> Job:
    """Makes one update of the translation workload, with source words drawn uniformly."""
    data = load("mt", ["target"], MT.files("train")[1:])
    targets = list(data.items("target"))[:2048]
    outputs = from_dataset([data], ["target"], 50_000, min_freq=2)
    counts = dict.fromkeys(map(str, range(source_words)), 2)
    words = Vocabulary(counts, counts, unk_sample_prob=0.5)
    encoder = SentenceEncoder(words, "source", 256, 256, "NematusGRU", sparse_gradients=sparse)
    options = {"rnn_size": 512, "rnn_cell": "NematusGRU", "sampled_softmax": samples}
    options |= {"attentions": [Attention(encoder)], "attention_on_input": True}
    decoder = Decoder([encoder], outputs, "target", 60, 0.1, 256, **options)
    trainer = CrossEntropyTrainer([decoder], clip_norm=1.0, optimizer=partial(torch.optim.Adam))
    trainer.attach(Rig(Model([decoder])))
    sources = [[str(random.randrange(source_words)) for _ in line] for line in targets]
    examples, steps = Batch.of({"source": sources, "target": targets}), count()

    def step() -> None:
        first = (number := next(steps)) * 64 % len(examples)
        trainer.train(examples.select(slice(first, first + 64)), number, number)

    return step


def sampled_speed(_: argparse.Namespace) -> None:
    full, sampled = median_seconds([translation_step(6000, samples=n) for n in (None, 512)], 15)
    print(f"{1000 * full:.0f} ms a step, sampled {1000 * sampled:.0f}: {full / sampled:.2f} times")


def sampled_quality(arguments: argparse.Namespace) -> None:
    """The sampled run gets as many updates as a short trial says will fit into the same time."""
    validation = ["val.class=dataset.load", "val.series=['source', 'target']", "val_dataset=<val>"]
    validation += [f"val.data={MT.files('val')}", "validation_period=100000", "epochs=99"]
    sampled = "decoder.sampled_softmax=512"
    pilot = train(MT.monkeyrun(), sampled, "max_steps=40", "logging_period=20")
    steps = arguments.steps
    for settings in ([], [sampled]):
        report, scores = train(MT.monkeyrun(), *validation, *settings, f"max_steps={steps}")
        seconds, perplexity = report["seconds"], math.exp(scores["target/train_xent"])
        print(settings, f"{steps} updates in {seconds:.0f} s, perplexity {perplexity:.1f}")
        steps = round(seconds * 20 / (pilot[1]["seconds"] - pilot[0]["seconds"]))


def sparse_gradients(_: argparse.Namespace) -> None:
    cases = [(5000, False), (5000, True), (500_000, True), (500_000, False)]
    times = median_seconds([translation_step(*case) for case in cases], 20)
    for (words, sparse), seconds in zip(cases, times, strict=True):
        print(f"{words:,} words, sparse_gradients={sparse}: {1000 * seconds:.0f} ms a step")


def saliency(arguments: argparse.Namespace) -> None:
    """How a prediction's log-probability falls when a letter goes. For experiments/g2p.ini."""
    stored = StoredModel(arguments.model)
    experiment = stored.load(stored.build(torch.device("cpu")))
    decoder = experiment.runners[0].part
    plan = Plan(experiment.model, [decoder], Context.EVAL)
    words = [line.split() for line in Path(G2P.files("dev")[0]).read_text().splitlines()]
    words = [word for word in words if len(word) > 1]
    members = [(decoder, Run(plan, Batch.of({"letters": words})))]
    phones = [decoder.vocabulary.decode(row) for row in decoder.predict(members)]

    def without(places: list[int]) -> torch.Tensor:
        letters = [word[:n] + word[n + 1 :] for word, n in zip(words, places, strict=True)]
        return -decoder.train_xents(
            Run(plan, Batch.of({"letters": letters, "phones": phones}))
        ).sum(1)

    rows = SaliencyRunner("saliency", decoder).outputs(members)
    choices = {
        "the highest saliency": [row.index(max(row)) for row in rows],
        "the largest absolute saliency": [row.index(max(row, key=abs)) for row in rows],
        "chance": [random.randrange(len(word)) for word in words],
    }
    whole = without([len(word) for word in words])
    for title, places in choices.items():
        fall = whole - without(places)
        error = fall.std() / len(words) ** 0.5
        print(f"by {title}: {fall.mean():.2f} ± {error:.2f} nats over {len(words)} words")


LOADING = """
import sys, time
from monkeyrun.dataset import BatchingScheme, load
start = time.perf_counter()
data = load("data", ["en", "de"], sys.argv[2:], buffer_size=int(sys.argv[1]) or None, shuffled=True)
examples = sum(len(batch) for batch in data.training_batches(BatchingScheme(64), 0, 0))
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]
print(f"{examples:,} pairs, {time.perf_counter() - start:.2f} s, {int(peak) / 1024:.0f} MB")
"""


def loading(_: argparse.Namespace) -> None:
    for buffer_size in ("0", "5000"):
        for times in (1, 10):
            for side, path in zip(MT.sides, MT.files("train"), strict=True):
                Path(side).write_text(Path(path).read_text() * times)
            print(f"buffer_size {buffer_size}:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", LOADING, buffer_size, *MT.sides], check=True)


def processes(_: argparse.Namespace) -> None:
    os.environ["MONKEYRUN_THREADS"] = "1"
    launchers = {1: "", 2: "-m torch.distributed.run --master-addr=127.0.0.1 --nproc-per-node=2"}
    for number in (1, 2, 1, 2):
        rows = train(
            G2P.monkeyrun(), "max_steps=120", "logging_period=30", launcher=launchers[number]
        )
        print(f"{number}: {fmean(row['tokens_per_second'] for row in rows[1:]):,.0f} tokens/s")


def cache(arguments: argparse.Namespace) -> None:
    """The study of experiments/layers.ini, against one plain pass and against no cache."""
    import transformers

    Path("data").mkdir(exist_ok=True)
    Path("data/ud-partut").symlink_to(arguments.treebank)
    sentences = list(conllu_reader("form")(sorted(map(str, arguments.treebank.glob("*.conllu")))))
    sentences.sort(key=len)
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    network = transformers.AutoModel.from_pretrained(DEFAULT_MODEL).requires_grad_(False)
    start = time.perf_counter()
    for first in range(0, len(sentences), 32):
        words = sentences[first : first + 32]
        network(**tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt"))
    print(f"one pass of transformers, sorted by length: {time.perf_counter() - start:.0f} s")
    runs = {"empty cache": [], "full cache": [], "no cache": ["frozen.blocked_object=<encoder>"]}
    tests = []
    for name, settings in runs.items():
        start = time.perf_counter()
        *rows, test = train([str(Path(__file__).parents[1] / "experiments/layers.ini")], *settings)
        epochs = [row for row in rows if row["kind"] == "train"][-1]["seconds"]
        print(f"{name}: {epochs:.0f} s of epochs, {time.perf_counter() - start:.0f} s in all")
        tests.append({key: score for key, score in test.items() if key.startswith("tags/")})
    print(json.dumps(tests[0]))
    print("largest difference:", max(abs(t[key] - tests[0][key]) for t in tests for key in t))


def main() -> None:
    large_vocabularies = sampled_speed, sampled_quality, sparse_gradients
    measures = {f.__name__: f for f in (*large_vocabularies, saliency, loading, processes, cache)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    parser.add_argument("--multi30k", type=lambda text: Path(text).resolve())
    parser.add_argument("--treebank", type=lambda t: Path(t).resolve(), default="data/ud-partut")
    parser.add_argument("--model", type=lambda text: Path(text).resolve(), default="runs/g2p")
    parser.add_argument("--steps", type=int, default=150, help="of the full softmax")
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare_data(arguments.multi30k)
        for name in arguments.measures:
            start = time.perf_counter()
            print(f"# {name}", flush=True)
            measures[name](arguments)
            print(f"(measured in {time.perf_counter() - start:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
