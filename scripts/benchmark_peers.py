"""Times monkeyrun against Eole and torch.nn, in turns, and prints Markdown tables."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import chdir
from pathlib import Path
from statistics import median

import torch

from benchmark_layer import scaling_table, speed_table
from monkeyrun.nn import native
from monkeyrun.nn.linear import linear
from workloads import G2P, MT, TRANSFORMER, Workload, prepare_data

TIMER = str(Path(__file__).resolve().with_name("timed_training.py"))
TEST_SET = """\
[main]
test_datasets=[<test>]
[test]
class=dataset.load
series=["source"]
data=["data/g2p/test.src"]
outputs=[("target", "monkeyrun.out")]
"""
MONKEYRUN = [sys.executable, "-m", "monkeyrun"]
EOLE_PREDICT = shlex.split(
    "predict -model_path theirs -src data/g2p/test.src -output eole.out -max_length 40 "
    "-report_time -compute_dtype fp32 -self_attn_backend pytorch"
)
BEAM = shlex.split(
    "-s beam.class=decoders.BeamSearchDecoder -s beam.parent_decoder=<decoder> -s beam.beam_size=5 "
    "-s beam.max_steps=40 -s beam.length_normalization=0 "
    "-s runner.class=runners.BeamSearchRunner -s runner.decoder=<beam>"
)


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return done.stderr + done.stdout


def table(*rows: list[str]) -> str:
    header, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def product_rate() -> float:
    """FLOP/s of a large matrix product at its best, by torch's kernel or ours."""
    a, b = torch.randn(2, 2048, 2048)
    products = (lambda: a @ b, lambda: linear(a, b))
    return 2 * 2048**3 / min(min(timeit.repeat(f, number=1, repeat=8)) for f in products)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.eole = arguments.eole / "bin"

    def eole_arguments(self, workload: Workload) -> list[str]:
        config = workload.eole(self.arguments.configs)
        if not Path(f"runs/eole-{workload.name}.vocab.tgt").exists():
            output_of(self.eole / "eole", "build_vocab", *config, "-n_sample", -1)
        return config

    def train_in_turns(self, workload: Workload) -> list[dict[str, float]]:
        """The medians of monkeyrun's and of Eole's measurements."""
        seconds, ours = self.arguments.seconds, workload.monkeyrun(self.arguments.configs)
        commands = (
            [sys.executable, TIMER, "monkeyrun", seconds, "train", *ours, "-f", "-s", "epochs=99"],
            [self.eole / "python", TIMER, "eole", seconds, "train", *self.eole_arguments(workload)],
        )
        results: tuple[list[dict[str, float]], ...] = ([], [])
        for _ in range(self.arguments.rounds):
            for command, own in zip(commands, results, strict=True):
                start = time.time()
                own.append(json.loads(output_of(*command).splitlines()[-1]))
                own[-1]["first_update"] -= start
                print(workload.name, command[2], own[-1], file=sys.stderr)
                if own[-1]["cores"] < 0.925 * self.arguments.threads:
                    print("warning: that run did not keep its cores busy", file=sys.stderr)
        return [{key: median(run[key] for run in own) for key in own[0]} for own in results]

    def training(self, workloads: list[Workload]) -> str:
        rate = product_rate()
        speed = [["Training, tokens/s", "monkeyrun", "Eole", "Ratio", "Share of the ceiling"]]
        costs = [["monkeyrun / Eole", "Parameters, millions", "Peak memory, MB", "First update, s"]]
        for workload in workloads:
            both = self.train_in_turns(workload)
            ours, theirs = (own["tokens_per_second"] for own in both)
            share = f"{ours * workload.megaflops * 1e6 / rate:.0%}" if workload.megaflops else ""
            speed.append(
                [workload.name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", share]
            )
            formats = [
                ("parameters", 1e-6, ".2f"),
                ("megabytes", 1, ".0f"),
                ("first_update", 1, ".1f"),
            ]
            cells = (" / ".join(f"{own[k] * unit:{f}}" for own in both) for k, unit, f in formats)
            costs.append([workload.name, *cells])
        return f"The ceiling is {rate / 1e9:.0f} GFLOP/s.\n\n{table(*speed)}\n{table(*costs)}"

    def train_for_decoding(self) -> None:
        """Both models get equally many updates, so that their outputs end as real ones do."""
        steps, ours = self.arguments.steps, G2P.monkeyrun(self.arguments.configs)
        output_of(
            *MONKEYRUN, "train", *ours, "--resume", "-s", f"max_steps={steps}", "-s", "output=ours"
        )
        if not Path("theirs/config.json").exists():
            config = G2P.eole(train_steps=steps, save_checkpoint_steps=steps, model_path="theirs")
            output_of(self.eole / "eole", "build_vocab", *config, "-n_sample", -1)
            output_of(self.eole / "eole", "train", *config)

    def decode_in_turns(self, width: int, batch: int) -> list[float]:
        """The median seconds that monkeyrun and Eole report, which leave their start-up out."""
        ours = [*MONKEYRUN, "eval", "ours", "test.ini", "-s", f"inference_batch_size={batch}"]
        theirs = [self.eole / "eole", *EOLE_PREDICT, "-beam_size", width, "-batch_size", batch]
        commands = {
            r"examples in ([\d.]+) s": ours + (BEAM if width > 1 else []),
            r"(?:Step 0 time|including all) \(s\): ([\d.]+)": theirs,
        }
        turns = [
            [sum(map(float, re.findall(p, output_of(*command)))) for p, command in commands.items()]
            for _ in range(self.arguments.rounds)
        ]
        return [median(seconds) for seconds in zip(*turns, strict=True)]

    def decoding(self) -> str:
        self.train_for_decoding()
        Path("test.ini").write_text(TEST_SET)
        words = len(Path(G2P.files("test")[0]).read_text().splitlines())
        rows = [["Decoding, words/s", "Batch", "monkeyrun", "Eole", "Ratio"]]
        for title, width, batch in [("greedy", 1, 128), ("greedy", 1, 512), ("beam of 5", 5, 128)]:
            ours, theirs = (words / seconds for seconds in self.decode_in_turns(width, batch))
            rows.append(
                [title, str(batch), f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"]
            )
        return table(*rows)


def main() -> None:
    def folder(text: str) -> Path:
        return Path(text).absolute()

    parts = ["g2p", "mt", "transformer", "decoding", "layer"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eole", type=folder, required=True, help="its virtual environment")
    parser.add_argument("--multi30k", type=folder, help="a folder with {train,val}.tok.{en,de}")
    parser.add_argument(
        "--configs", type=folder, help="monkeyrun-NAME.ini and eole-NAME.yaml to use"
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=12, help="of training in each round")
    parser.add_argument("--steps", type=int, default=500, help="of training before decoding")
    parser.add_argument("--folder", type=folder, help="where to keep data and models for next time")
    arguments = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": str(arguments.threads), "HF_HUB_DISABLE_TELEMETRY": "1"}
    torch.set_num_threads(arguments.threads)
    print(f"torch {torch.__version__}, {arguments.threads} threads, {native.instruction_set()}\n")
    workloads = [G2P, MT, TRANSFORMER] if arguments.multi30k else [G2P]
    if not arguments.multi30k:
        print("Without --multi30k, the translation workloads are left out.\n")
    with tempfile.TemporaryDirectory() as temporary:
        (work := arguments.folder or Path(temporary)).joinpath("runs").mkdir(
            parents=True, exist_ok=True
        )
        with chdir(work):
            prepare_data(arguments.multi30k)
            benchmark = Benchmark(arguments)
            if chosen := [workload for workload in workloads if workload.name in arguments.only]:
                print(benchmark.training(chosen), flush=True)
            if "decoding" in arguments.only:
                print(benchmark.decoding(), flush=True)
    if "layer" in arguments.only:
        cpu = torch.device("cpu")
        print(speed_table(cpu, 1.5), scaling_table(cpu, 1.5), sep="\n\n")


if __name__ == "__main__":
    main()
