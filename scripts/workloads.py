"""The benchmark's workloads: their data, and the same models in monkeyrun's and Eole's terms."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import prepare_cmudict


@dataclass(frozen=True)
class Workload:
    """`megaflops` are the matrix products that one target token needs, forward and backward."""

    name: str
    data: str
    sides: tuple[str, str]
    size: int
    batch: int
    min_freq: int
    examples: int
    megaflops: float | None

    def files(self, split: str) -> list[str]:
        return [f"data/{self.data}/{split}.{side}" for side in self.sides]

    def monkeyrun(self, configs: Path | None = None) -> list[str]:
        """The arguments of `monkeyrun train`."""
        output = ["-s", f"output=runs/monkeyrun-{self.name}"]
        if configs and (given := configs / f"monkeyrun-{self.name}.ini").exists():
            return [str(given), *output]
        source, target = self.files("train")
        variables = {"source": source, "target": target, "size": self.size, "double": 2 * self.size}
        variables |= {"batch": self.batch, "min_freq": self.min_freq}
        arguments = [str(Path(__file__).resolve().with_name("workload.ini")), *output]
        arguments += [f"--var={name}={value}" for name, value in variables.items()]
        if self.name == "transformer":
            arguments += shlex.split(
                "-s trainer.decoders=[<transformer>] -s runner.decoder=<transformer>"
            )
        return arguments

    def eole(self, configs: Path | None = None, **training: object) -> list[str]:
        """The arguments of `eole train`. JSON is YAML too."""
        if configs and (given := configs / f"eole-{self.name}.yaml").exists():
            return ["-config", str(given)]
        run, corpus = f"runs/eole-{self.name}", ("path_src", "path_tgt")
        config = {"seed": 1, "save_data": run, "overwrite": True, "vocab_size_multiple": 1}
        for side in ("src", "tgt"):
            config |= {f"{side}_vocab": f"{run}.vocab.{side}"}
            config |= {f"{side}_words_min_frequency": self.min_freq}
        config["data"] = {"corpus_1": dict(zip(corpus, self.files("train"), strict=True))}
        config["training"] = _EOLE_TRAINING | {"model_path": run, "batch_size": self.batch}
        config["training"] |= {"bucket_size": self.examples, **training}
        config["model"] = self._eole_model()
        Path(f"eole-{self.name}.yaml").write_text(json.dumps(config))
        return ["-config", f"eole-{self.name}.yaml"]

    def _eole_model(self) -> dict[str, object]:
        if self.name == "transformer":
            sizes = {"hidden_size": self.size, "layers": 3, "heads": 4, "transformer_ff": 1024}
            embeddings = {"word_vec_size": self.size, "position_encoding_type": "SinusoidalConcat"}
            return {"architecture": "transformer", **sizes, "embeddings": embeddings}
        decoder = {"decoder_type": "rnn", "global_attention": "mlp", "bidirectional_encoder": True}
        return {
            "architecture": "custom",
            "layers": 1,
            "hidden_size": 2 * self.size,
            "input_feed": 1,
            "embeddings": {"word_vec_size": self.size, "position_encoding_type": None},
            "encoder": {"encoder_type": "brnn", "rnn_type": "GRU"},
            "decoder": decoder | {"rnn_type": "GRU"},
        }


_EOLE_TRAINING = {
    "optim": "adam",
    "learning_rate": 0.001,
    "max_grad_norm": 1.0,
    "dropout": [0.1],
    "normalization": "tokens",
    "compute_dtype": "fp32",
    "self_attn_backend": "pytorch",
    "num_workers": 0,
    "log_attention_entropy": False,
    "train_steps": 100_000,
    "save_checkpoint_steps": 100_000,
}

G2P = Workload("g2p", "g2p", ("src", "trg"), 128, 128, 1, 116_112, 5.7)
MT = Workload("mt", "mt", ("en", "de"), 256, 64, 2, 29_000, 47)
TRANSFORMER = Workload("transformer", "mt", ("en", "de"), 256, 64, 2, 29_000, None)


def prepare_data(multi30k: Path | None) -> None:
    """Writes `data/` in the working directory."""
    prepare_cmudict.main(Path("data/g2p"))
    for split in ("train", "dev", "test"):
        rows = [row.split("\t") for row in Path(f"data/g2p/{split}.tsv").read_text().splitlines()]
        source, target = map(Path, G2P.files(split))
        source.write_text("".join(" ".join(row[0]) + "\n" for row in rows))
        target.write_text("".join(row[1] + "\n" for row in rows))
    for split in ("train", "val") if multi30k else ():
        for side, path in zip(MT.sides, map(Path, MT.files(split)), strict=True):
            lines = (multi30k / f"{split}.tok.{side}").read_text().splitlines()
            path.parent.mkdir(exist_ok=True)
            # Eole cannot read its own vocabulary back if a line has two spaces in a row.
            path.write_text("".join(" ".join(line.split()) + "\n" for line in lines))
