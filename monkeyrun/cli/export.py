"""Write a part's recurrent weights to a safetensors file, in canonical or torch.nn form.

The canonical form has the keys weights.N and biases.N, in cuDNN's order. The torch form is the
state_dict of a torch.nn.GRU, LSTM or RNN. If the part has several RNNs, each one's keys start with
its name. The metadata gives each RNN's options as JSON.

example:
  monkeyrun export runs/g2p encoder encoder.safetensors --format torch
"""

import argparse
import json
import logging
from dataclasses import asdict

from monkeyrun.cli import _flags
from monkeyrun.errors import UserError, suggest
from monkeyrun.files import write_bytes

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("part", metavar="PART", help="the name of a part that has an RNN")
    parser.add_argument("file", metavar="FILE", help="the file to write")
    parser.add_argument("--format", choices=["canonical", "torch"], default="canonical")
    parser.add_argument("--variables", metavar="PREFIX", help="a checkpoint other than the best")


def run(arguments: argparse.Namespace) -> None:
    import safetensors.torch
    import torch

    from monkeyrun.nn import FusedRNN

    stored = _flags.stored_model(arguments)
    model = stored.load(stored.build(torch.device("cpu"), ["trainer"]), arguments.variables).model
    by_part = {
        part.name: rnns
        for part in model.parts
        if (rnns := {name: m for name, m in part.named_modules() if isinstance(m, FusedRNN)})
    }
    if arguments.part not in by_part:
        raise UserError(f"no part {arguments.part} has an RNN", suggest(arguments.part, by_part))
    rnns = by_part[arguments.part]
    tensors: dict[str, torch.Tensor] = {}
    metadata = {}
    for name, rnn in rnns.items():
        if arguments.format == "torch":
            own = rnn.to_torch().state_dict()
        else:
            lists = zip(("weights", "biases"), rnn.to_canonical(), strict=True)
            own = {f"{kind}.{i}": tensor for kind, items in lists for i, tensor in enumerate(items)}
        prefix = f"{name}." if len(rnns) > 1 else ""
        tensors |= {prefix + key: tensor.contiguous() for key, tensor in own.items()}
        metadata[name] = json.dumps({"input_size": rnn.input_size, **asdict(rnn.spec)})
    write_bytes(arguments.file, safetensors.torch.save(tensors, metadata))
    log.info("wrote %s to %s", ", ".join(map(repr, rnns.values())), arguments.file)
