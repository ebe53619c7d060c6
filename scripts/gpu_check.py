"""Checks monkeyrun on a GPU: its values, a short training, and its speed against torch.nn.

It makes its own data, and is meant to take under eight minutes. --device cpu checks the CPU.
"""

import argparse
import json
import random
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import torch

from benchmark_layer import SHAPES, speed_table
from monkeyrun import cli
from monkeyrun.nn import FusedRNN

CELLS = [
    *({"rnn_mode": mode} for mode in ("lstm", "gru", "gru_reset_before", "rnn_tanh", "rnn_relu")),
    {"rnn_mode": "lstm", "num_proj": 20},
    {"rnn_mode": "lstm", "layer_norm": True},
    {"rnn_mode": "gru", "zoneout": 0.2},
    {"rnn_mode": "gru_reset_before", "truncate": 4},
]
TRAININGS = {
    "reset-before GRU": ["encoder.rnn_cell=GRU", "decoder.rnn_cell=GRU"],
    "LSTM": ["encoder.rnn_cell=LSTM", "decoder.rnn_cell=LSTM", "decoder.attention_on_input=False"],
    "GRU in bf16": ["precision=bf16"],
}


def check_values(device: torch.device) -> bool:
    """Outputs and gradients against the torch back end, in float64 on the CPU."""
    passed = True
    for options in CELLS:
        shape = {"num_layers": 2, "direction": "bidirectional"} | options
        rnn = FusedRNN(19, 37, **shape).to(device).eval()
        reference = FusedRNN(19, 37, **shape, backend="torch").double().eval()
        reference.load_state_dict(rnn.state_dict())
        inputs, lengths = torch.randn(6, 11, 19), [11, 0, 4, 1, 11, 7]
        results = []
        for network in (rnn, reference):
            own = inputs.to(next(network.parameters()), copy=True).requires_grad_()
            outputs, _ = network(own, lengths)
            gradients = torch.autograd.grad(outputs.square().sum(), [own, *network.parameters()])
            results.append([tensor.double().cpu() for tensor in (outputs, *gradients)])
        errors = [(a - b).abs().max() / b.abs().max() for a, b in zip(*results, strict=True)]
        error = torch.stack(errors).max().item()
        passed &= error < 1e-3
        print(f"{options} on {rnn.backend_name(device)}: relative error {error:.1e}")
    return passed


def check_training(device: torch.device, steps: int) -> bool:
    """Reversing strings must be learnt, and must survive a stop and a resume."""
    for split, count in (("train", 8000), ("val", 200)):
        words = [random.choices("abcdefgh", k=random.randint(1, 6)) for _ in range(count)]
        Path(f"{split}.src").write_text("".join(" ".join(word) + "\n" for word in words))
        Path(f"{split}.trg").write_text("".join(" ".join(word[::-1]) + "\n" for word in words))
    variables = [
        "source=train.src",
        "target=train.trg",
        "size=32",
        "double=64",
        "batch=64",
        "min_freq=1",
    ]
    settings = ["val.class=dataset.load", "val.series=['source', 'target']", "val_dataset=<val>"]
    settings += ["val.data=['val.src', 'val.trg']", "evaluation=[('target', evaluators.Accuracy)]"]
    passed = True
    for name, own in TRAININGS.items():
        command = ["train", str(Path(__file__).with_name("workload.ini")), "--resume"]
        command += [f"--device={device}", *(f"--var={variable}" for variable in variables)]
        command += [
            f"--set={s}" for s in (*settings, *own, f"output={name}", "epochs=9", "adam.lr=0.01")
        ]
        statuses = [cli.main([*command, f"--set=max_steps={n}"]) for n in (steps // 2, steps)]
        rows = [] if any(statuses) else Path(name, "metrics.jsonl").read_text().splitlines()
        accuracy = json.loads(rows[-1])["target/Accuracy"] if rows else 0
        passed &= accuracy > 0.9
        print(f"{name}: accuracy {accuracy:.3f}")
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="how many to time")
    arguments = parser.parse_args()
    if arguments.device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    random.seed(0)
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        passed = check_values(arguments.device)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        passed &= check_training(arguments.device, arguments.steps)
    print(speed_table(arguments.device, 1, SHAPES[-arguments.shapes :]))
    sys.exit(0 if passed else "FAILED")


if __name__ == "__main__":
    main()
