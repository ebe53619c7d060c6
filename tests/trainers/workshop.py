"""Small models in float64, and trainers attached to them."""

from functools import partial

import torch

from monkeyrun.attention import Attention
from monkeyrun.dataset import Batch
from monkeyrun.decoders import Classifier, Decoder
from monkeyrun.encoders import SentenceEncoder
from monkeyrun.graph import Model
from monkeyrun.graph.part import PartSettings
from monkeyrun.trainers.base_trainer import Rig
from monkeyrun.vocabulary import Vocabulary

VOCABULARY = Vocabulary(list("abcdefgh"))


def batch(*words):
    series = {"source": words, "target": [w[::-1] for w in words], "label": [w[0] for w in words]}
    return Batch.of({name: [list(item) for item in items] for name, items in series.items()})


def heads(sparse=False, **encoder_settings):
    """A decoder and a classifier on one encoder, with the same weights at each call."""
    torch.manual_seed(0)
    encoder = SentenceEncoder(VOCABULARY, "source", 4, 4, sparse_gradients=sparse)
    attention = Attention(encoder)
    decoder = Decoder(
        [encoder],
        VOCABULARY,
        "target",
        24,
        embedding_size=4,
        attentions=[attention],
        sparse_gradients=sparse,
    )
    classifier = Classifier([encoder], VOCABULARY, "label", [])
    encoder.name, attention.name, decoder.name, classifier.name = "enc", "att", "dec", "cls"
    encoder.settings = PartSettings(**encoder_settings)
    return decoder, classifier


def sgd(lr=1.0):
    return partial(torch.optim.SGD, lr=lr)


def attach(trainer, dtype=torch.float64):
    rig = Rig(Model(trainer.roots(), dtype=dtype))
    trainer.attach(rig)
    return rig


def snapshot(model):
    return {name: parameter.detach().clone() for _, name, parameter in model.named_parameters()}


def changes(trainer, *batches):
    """How much training on the batches lowers each parameter, and the parameters before it."""
    model = attach(trainer).model
    before, step = snapshot(model), 0
    for number, own in enumerate(batches):
        step += trainer.train(own, number, step)
    trainer.flush(step)
    return {name: before[name] - after for name, after in snapshot(model).items()}, before
