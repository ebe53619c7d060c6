"""The pieces that every recipe's INI file is made of."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monkeyrun.config.values import render

_HELD_OUT = 0.1
_MOST_HELD_OUT = 2000


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    train: str
    dev: str | None
    test: str | None
    output: str
    model: str | None = None
    trust_code: bool = False

    def splits(self) -> dict[str, str]:
        """Each split's argument. Without a development set, that is the training set's."""
        splits = {"train": self.train, "dev": self.dev or self.train}
        return splits | ({"test": self.test} if self.test else {})


@dataclass(frozen=True)
class Budget:
    """How long to train: so many epochs, within bounds on the updates."""

    examples: int
    batch_size: int
    epochs: float
    least: int
    most: int

    @property
    def steps(self) -> int:
        steps = self.epochs * math.ceil(self.examples / self.batch_size)
        return 100 * math.ceil(min(max(steps, self.least), self.most) / 100)


def main_section(request: Request, title: str, evaluation: str, budget: Budget) -> str:
    test = "test_datasets=[<test>]\n" if request.test else ""
    return f"""\
[vars]
; About {budget.steps * min(budget.batch_size, budget.examples) / budget.examples:.0f} passes \
over {budget.examples:,} examples. For another length: -v steps=N
steps={budget.steps}

[main]
name="{title}"
output={render(request.output)}
train_dataset=<train>
val_dataset=<dev>
{test}trainer=<trainer>
runners=[<runner>]
; The last score chooses the best model.
evaluation={evaluation}
batch_size={budget.batch_size}
inference_batch_size=256
max_steps=$steps
validation_period={max(budget.steps // 20, 1)}
logging_period={max(budget.steps // 20, 1)}
"""


def evaluation(series: str, evaluators: Sequence[str]) -> str:
    return "[" + ", ".join(f'("{series}", evaluators.{name})' for name in evaluators) + "]"


def dataset_sections(
    request: Request, series: Sequence[str], data: Mapping[str, Sequence[str]], examples: int
) -> str:
    """`data` has, for each split, the text of each series' entry."""
    share = float(f"{min(_HELD_OUT, _MOST_HELD_OUT / examples):.2g}")
    extra = {"train": "shuffled=True\n", "dev": "", "test": ""}
    if request.dev is None:
        extra["train"] += f"share=({share}, 1)\n"
        extra["dev"] = f"; Held out of the training data.\nshare=(0, {share})\n"
    return "\n".join(
        f"[{split}]\nclass=dataset.load\nseries={render(list(series))}\n"
        f"data=[{', '.join(entries)}]\n{extra[split]}"
        for split, entries in data.items()
    )


def columns_of_one_file(
    request: Request, series: Sequence[str], examples: int, derived: Mapping[str, str] = {}
) -> str:
    """Datasets whose series each have a reader in `[<series>_column]`, or an entry in `derived`."""
    data = {
        split: [*(f"({render(path)}, <{name}_column>)" for name in series), *derived.values()]
        for split, path in request.splits().items()
    }
    return dataset_sections(request, [*series, *derived], data, examples)


def vocabulary_section(series: str, size: int = 50_000) -> str:
    return f"""\
[{series}_vocabulary]
class=vocabulary.from_dataset
datasets=[<train>]
series_ids=["{series}"]
max_size={size}
"""


def trainer_sections(decoder: str, rate: float, budget: Budget, decay: float = 0.05) -> str:
    return f"""\
; The rate warms up, and then falls to zero at the last step.
[rate]
class=functions.linear_decay
learning_rate={rate}
warmup_steps={min(budget.steps // 20, 400)}
total_steps=$steps

[optimizer]
class=torch.optim.AdamW
lr=<rate>
betas=(0.9, 0.98)
weight_decay={decay}

[trainer]
class=trainers.CrossEntropyTrainer
decoders=[<{decoder}>]
optimizer=<optimizer>
clip_global_norm=1.0
"""


def beam_sections(series: str, limit: int, alpha: float, more: str = "") -> str:
    return f"""\
[search]
class=decoders.BeamSearchDecoder
parent_decoder=<decoder>
beam_size=5
max_steps={limit}
length_normalization={alpha}

[runner]
class=runners.BeamSearchRunner
decoder=<search>
output_series="{series}"
{more}"""


def length_limit(lengths: Sequence[int]) -> int:
    """Well above all but freak lines."""
    usual = sorted(lengths)[int(0.999 * (len(lengths) - 1))]
    return 10 * math.ceil(1.5 * usual / 10 + 1)
