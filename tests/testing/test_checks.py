"""`check_part` catches each kind of fault, and the manual's examples work."""

import importlib
import inspect
import pkgutil
import re

import pytest
import torch
from torch import nn

import monkeyrun
from monkeyrun.attention import Attention
from monkeyrun.attention.base_attention import Attended
from monkeyrun.decoders import BeamSearchDecoder, Decoder, Head, LayerProbes, Loss
from monkeyrun.encoders.characters import CharacterEncoder
from monkeyrun.encoders.numpy_stateful_filler import SpatialFiller
from monkeyrun.encoders.pretrained import ImageEncoder, TextEncoder
from monkeyrun.graph import Part, once_per_batch
from monkeyrun.model.relay import Relay
from monkeyrun.model.stateful import AlignedWithInput, Layered, Stateful
from monkeyrun.runners.tensor_runner import Selection
from monkeyrun.testing import check_part
from tests.attention.cases import ATTENTIONS
from tests.decoders.cases import CASES as DECODERS
from tests.encoders.cases import CASES as ENCODERS
from tests.model.harness import EXAMPLES, TAGS, frames, vector
from tests.model.test_views import VIEWS


class Pooler(Stateful):
    output_size = 4

    def __init__(self, pool, **attributes):
        super().__init__()
        self.source, self.pool, self.layer = frames(), pool, nn.Linear(4, 4)
        vars(self).update(attributes)

    @once_per_batch
    def output(self, run):
        mask = self.source.temporal_mask(run).unsqueeze(-1)
        return self.pool(self.layer(self.source.temporal_states(run)), mask)


def total(x, mask):
    return (x * mask).sum(1)


class Lazy(Pooler):
    def output(self, run):
        if not hasattr(self, "late"):
            self.late = nn.Linear(4, 4)
        return super().output(run)


class Counting(Pooler):
    def __init__(self):
        super().__init__(total)
        self.register_buffer("updates", torch.zeros(()), persistent=False)

    def output(self, run):
        self.updates += self.training
        return super().output(run) + self.updates


class Masked(AlignedWithInput):
    dimension = 4

    def __init__(self, change):
        super().__init__()
        self.input_sequence, self.change = frames(), change

    def temporal_states(self, run):
        return self.input_sequence.temporal_states(run)

    def temporal_mask(self, run):
        return self.change(super().temporal_mask(run))


class ChannelsFirst(SpatialFiller):
    def spatial_states(self, run):
        return super().spatial_states(run).movedim(3, 1)

    def output(self, run):
        return self.spatial_states(run).mean((2, 3))


class Unmasked(Attention):
    def attend(self, memory, query, carried):
        weights = (query.state @ memory.keys.mT).softmax(-1)
        return Attended(weights @ memory.values, carried, lambda: weights)


class MeanLoss(Head):
    data_id = "number"

    def __init__(self):
        super().__init__()
        self.encoder = vector()

    def loss(self, run):
        return Loss(self.encoder.output(run).square().mean(), len(run.batch))


class Peeking(Decoder):
    def predict(self, members):
        return self.targets(members[0][1]).indices[:, :1].tolist()


class Forgetful(Decoder):
    def step(self, state, tokens):
        return super().step(state, tokens)._replace(state=state)


BROKEN = {
    r"output has the shape \(4, 1, 4\), and should have \(4, 4\)": lambda: Pooler(
        lambda x, m: total(x, m)[:, None]
    ),
    "output depends on what lies in its input's padding": lambda: Pooler(lambda x, m: x.sum(1)),
    "a gradient reaches the padding of frames.temporal_states": lambda: Pooler(
        lambda x, m: total(x, m) + (x - x.detach()).sum(1)
    ),
    "depends on the other examples of the batch, or its padding": lambda: Pooler(
        lambda x, m: (x * m).mean(1)
    ),
    "depends on the order": lambda: Pooler(lambda x, m: total(x, m).cumsum(0)),
    "NaN or infinity in a batch with an empty sequence": lambda: Pooler(
        lambda x, m: total(x, m) / m.sum(1)
    ),
    "gradient of .*weight holds NaN": lambda: Pooler(lambda x, m: total(x, m).square().sqrt()),
    "fails on a batch with only empty ones": lambda: Pooler(
        lambda x, m: total(x, m) * (1 / int(m.max()))
    ),
    "the gradient for .* is wrong": lambda: Pooler(lambda x, m: total(x * x.detach(), m)),
    "changes from run to run": lambda: Pooler(lambda x, m: total(nn.functional.dropout(x), m)),
    "scale would be neither saved": lambda: Pooler(total, scale=torch.rand(4)),
    "more would be neither saved": lambda: Pooler(total, more=[nn.Linear(4, 4)]),
    "by_name would be neither saved": lambda: Pooler(total, by_name={"a": nn.Linear(4, 4)}),
    "late.weight must be created in the constructor": lambda: Lazy(total),
    "output changes when the part is saved and loaded": Counting,
    "temporal_mask is torch.bool": lambda: Masked(torch.Tensor.bool),
    "more than ones and zeros": lambda: Masked(lambda mask: mask * 2),
    r"lengths gives \[5, 3, 1, 7\], but temporal_mask ends": lambda: Masked(torch.ones_like),
    "spatial_states has the shape": lambda: ChannelsFirst([2, 3, 4], "grid"),
    "the context of example 1 depends on the other examples": lambda: Unmasked(frames("other")),
    "the loss's total is no sum over examples": MeanLoss,
    "reads more in the predict context": lambda: Peeking([vector()], TAGS, "target", 5, 0, 3),
    "start and step compute something else": lambda: Forgetful([vector()], TAGS, "target", 5, 0, 3),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_fault_is_put_into_words(fault):
    with pytest.raises(AssertionError, match=fault):
        check_part(BROKEN[fault](), EXAMPLES)


def test_a_sound_part_passes_and_is_left_as_it_was():
    part = Pooler(total)
    before = part.layer.weight.clone()
    check_part(part, EXAMPLES)
    assert torch.equal(part.layer.weight, before)
    assert part.name == ""


def test_examples_that_would_prove_nothing_are_refused():
    with pytest.raises(ValueError, match="lack the series frames"):
        check_part(Pooler(total), {"words": EXAMPLES["words"]})
    with pytest.raises(ValueError, match="unequal length"):
        check_part(ENCODERS["sentence"].build(), {"words": [["a"], ["b"]]})


def test_every_built_in_part_is_among_the_checked_cases():
    for package in ("model", "encoders", "attention", "decoders", "runners"):
        for module in pkgutil.iter_modules([f"{monkeyrun.__path__[0]}/{package}"]):
            importlib.import_module(f"monkeyrun.{package}.{module.name}")

    def descendants(kind):
        return {d for child in kind.__subclasses__() for d in (child, *descendants(child))}

    built_in = {kind for kind in descendants(Part) if kind.__module__.startswith("monkeyrun.")}
    cases = [*ENCODERS.values(), *ATTENTIONS.values(), *DECODERS.values()]
    checked = {type(case.make()) for case in cases} | {*VIEWS, BeamSearchDecoder}
    checked |= {CharacterEncoder, ImageEncoder, LayerProbes, TextEncoder}  # in their own tests
    bases = {kind for kind in built_in if inspect.isabstract(kind) or kind.__name__[0] == "_"}
    bases |= {view.__base__ for view in VIEWS} | {Layered, *descendants(Relay)}
    assert built_in - checked - bases == {Selection}  # which only forwards others' members


def test_the_examples_in_the_docs(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "own-parts.md").read_text("utf-8")
    examples = re.findall(r"(?s)```python\n(.*?)```", page)
    assert len(examples) == 6
    exec("\n".join(examples), {"__name__": "my_parts"})
