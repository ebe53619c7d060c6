"""A head behind a view learns, and the rest of the experiment does not notice it."""

from pathlib import Path

import numpy as np
import pytest

from tests import toy

IMAGES = """
[cnn]
class=encoders.CNNEncoder
data_id="image"
convolutions=[("C", 3, 1, "same", 4)]
image_height=4
image_width=4
pixel_dim=1
batch_normalize=True
fully_connected=[8]
dropout=0.2
"""
ON_IMAGES = [
    "decoder.encoders=[<cnn>]",
    "attention.encoder=<cnn>",
    *(
        f"{split}.series=['source', 'target', 'tags', 'label', 'image']"
        for split in ("train", "val")
    ),
    *(
        f"{s}.data=['{s}.source', '{s}.target', '{s}.tags', '{s}.label', "
        f"('{s}.npy', readers.numpy_reader.single_tensor)]"
        for s in ("train", "val")
    ),
]
HEAD = """
[view]
class=model.gradient_blocking.{view}View
blocked_object=<{encoder}>

[head_attention]
class=attention.Attention
encoder=<{source}>
dropout=0.1

[head]
class=decoders.Decoder
encoders={encoders}
attentions={attentions}
vocabulary=<letters>
data_id="label"
max_output_len=2
embedding_size=4
rnn_size=16
dropout=0.1
"""


def head(view, encoder, source):
    """A decoder that reads `source` through each interface that the view has."""
    encoders = f"[<{source}>]" if view == "Stateful" or "Output" in view else "[]"
    attentions = "[]" if view == "Stateful" else "[<head_attention>]"
    return HEAD.format(**locals())


def write_images():
    generator = np.random.default_rng(0)
    for split in ("train", "val"):
        vowels = np.array(Path(f"{split}.label").read_text().split()) == "V"
        noise = generator.uniform(1, 100, (len(vowels), 4, 4, 1))
        np.save(f"{split}.npy", noise + 150 * vowels[:, None, None, None])


@pytest.mark.parametrize(
    "view",
    [
        "Stateful",
        "TemporalStateful",
        "SpatialStateful",
        "TemporalStatefulWithOutput",
        "SpatialStatefulWithOutput",
    ],
)
def test_a_blocked_head_learns_and_changes_nothing_else(train, view):
    settings, encoder = ["trainer.l2_weight=1e-3", "epochs=16", "logging_period=epoch"], "encoder"
    settings += ["validation_period=500"]
    if "Spatial" in view:
        write_images()
        settings, encoder = settings + ON_IMAGES, "cnn"
    train(*settings, "output=alone", more=IMAGES)
    alone = toy.weights("alone")
    second = (
        "[second]\nclass=trainers.CrossEntropyTrainer\ndecoders=[<head>]\noptimizer=<optimizer>\n"
    )
    wirings = {
        "first": "trainer.decoders=[<head>, <decoder>]",
        "last": "trainer.decoders=[<decoder>, <head>]",
        "own_trainer": "trainer=[<second>, <trainer>]",
    }
    for name, wiring in wirings.items():
        train(
            *settings, wiring, f"output={name}", more=IMAGES + head(view, encoder, "view") + second
        )
        assert not toy.differing(alone, toy.weights(name)), name
        # Without its input, a head cannot get under half of the labels' entropy, 0.33.
        assert toy.reports(name, "train")[-1]["head/cost"] < 0.28, name
    train(*settings, wirings["last"], "output=open", more=IMAGES + head(view, encoder, encoder))
    assert any(key.startswith(encoder) for key in toy.differing(alone, toy.weights("open")))


def test_what_no_trainer_updates_stays_as_it_is_statistics_too(train):
    write_images()
    more = IMAGES + head("SpatialStatefulWithOutput", "cnn", "view")
    settings = [*ON_IMAGES, "trainer.decoders=[<head>]", "trainer.l2_weight=0.1"]
    train(*settings, "epochs=0", "output=start", more=more)
    train(*settings, more=more)
    changed = toy.differing(toy.weights("start"), toy.weights())
    assert {key.split(".")[0] for key in changed} == {"head", "head_attention"}
    assert "cnn.blocks.0.norm.running_mean" in toy.weights()


def test_an_encoder_trains_from_the_step_at_which_it_is_unblocked(train):
    more = head("Stateful", "encoder", "view")
    settings = ["trainer.decoders=[<head>]", "view.unblock_at_step=4"]
    for steps in (0, 3, 4):
        train(*settings, f"max_steps={steps}", f"output=after{steps}", more=more)
    moved = [toy.differing(toy.weights("after0"), toy.weights(f"after{n}")) for n in (3, 4)]
    assert ["encoder.final_norm.weight" in keys for keys in moved] == [False, True]
