"""Checking and building sections, as a user meets them."""

import random
from operator import attrgetter
from pathlib import Path

import pytest
import torch

from monkeyrun.config.symbols import resolve
from monkeyrun.errors import UserError
from tests import toy


def line_of(text, words):
    return next(n for n, line in enumerate(text.splitlines(), 1) if words in line)


def test_all_errors_come_at_once_before_any_corpus_is_read(command):
    toy.write_data()
    Path("train.source").write_bytes(b"\xff not text\n")
    mistakes = {
        "rnn_size=8": ("rnn_szie=8", "did you mean rnn_size?"),
        "class=attention.Attention": ("class=attention.Atention", "did you mean Attention?"),
        "optimizer=<optimizer>": ("optimizer=<optimiser>", "did you mean optimizer?"),
        'data_id="target"': ('data_id="traget"', "did you mean target?"),
        "logging_period=4": ("l2_weight=0.1", "move it to [trainer]"),
        '"val.target"': ('"val.tagret"', "val.tagret"),
        "max_output_len=8": ('max_output_len="8"', "must be a whole number"),
        "embedding_size=8\nrnn_size=16": ("embedding_size=0\nrnn_size=16", "a size from 1"),
        "runners=[<runner>]": ("runners=<runner>", "write runners=[<runner>]"),
        "validation_period=6": ('validation_period="soon"', "no period"),
    }
    text = toy.INI
    for old, (new, _) in mistakes.items():
        text = text.replace(old, new)
    Path("toy.ini").write_text(text)
    for name in ("check", "train"):
        err = command(name, "toy.ini", status=2).err
        assert f"{len(mistakes)} errors" in err
        for new, words in mistakes.values():
            message = err.split(f"toy.ini:{line_of(text, new.splitlines()[0])}: ")[1]
            assert words in message.split("toy.ini:")[0]
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["attention.encoder=<decoder>"], "cycle: decoder -> attention -> decoder"),
        (["decoder.encoders=[<attention>]"], "[decoder] encoders must be [a Stateful, ...]"),
        (["decoder.encoders=[<encoder.input_sequence>]"], "must be [a Stateful, ...]"),
        (["attention.encoder=<encoder.input_seqence>"], "did you mean input_sequence?"),
        (["encoder.rnn_cell=gru"], '"GRU" or "NematusGRU"'),
        (["encoder.dropout=1"], "from 0 up to, but not including, 1"),
        (["encodr.dropout=0.1"], "did you mean encoder?"),
        (["optimizer.lr=-1"], "[optimizer] the optimizer cannot be made"),
        (["optimizer.class=torch.optim.LBFGS"], "LBFGS cannot update"),
        (["optimizer.momentum=0.9"], "has no key momentum"),
        (["decoder.tie_embeddings=True"], "as wide as the embeddings"),
        (["encoder.initializers=[('nothing', torch.nn.init.zeros_)]"], "no parameter 'nothing'"),
        (["decoder.reuse=<encoder>"], "cannot share the parameters of encoder"),
        (["trainer.var_scopes=['encodr']"], "did you mean encoder?"),
        (["evaluation=[('target', evaluators.WEREvaluator)]"], "give it a section"),
        (["evaluation=[('output', 'target', evaluators.WER)]"], "no runner produces output"),
        (["runners=[<runner>, <runner>]"], "two runners produce target"),
        (["epochs=None"], "lacks the key epochs"),
        (["batch_size=None"], "lacks the key batch_size"),
        (["val.series=['sorce', 'target', 'tags', 'label']"], "lacks the series source"),
        (["encoder.class=encoders.imagenet_encoder.ImageNet"], "SpatialFiller"),
        (["optimizer.class=tf.train.FtrlOptimizer"], "torch.optim.AdamW"),
        (["encoder.class=no_such_module.Encoder"], "working directory"),
    ],
)
def test_a_mistake_is_explained(train, settings, words):
    assert words in train(*settings, status=2).err


def test_a_long_chain_of_references_is_refused(train):
    view = "[v{}]\nclass=model.gradient_blocking.StatefulView\nblocked_object=<v{}>\n"
    more = "".join(view.format(i, i + 1) for i in range(10_000))
    assert "limit of 64" in train("decoder.encoders=[<v0>]", more=more, status=2).err


def test_any_name_works_and_unused_sections_are_named(train, monkeypatch):
    text = toy.INI.replace("[encoder]", "[enc.v1]").replace("<encoder>", "<enc.v1>")
    more = "[spare]\nclass=not.even.There\n"
    monkeypatch.setattr(toy, "INI", text)
    err = train("decoder.name=train", "epochs=0", "output=runs.v1", more=more).err
    assert "[spare] is not used" in err
    prefixes = ("enc.v1.", "enc.v1_input.", "attention.", "train.")
    assert {next(p for p in prefixes if k.startswith(p)) for k in toy.weights("runs.v1")} == {
        *prefixes
    }


def test_initializers_and_shared_parameters(train):
    more = toy.TAGGER + toy.TAGGER.replace("[tagger]", "[twin]") + "reuse=<tagger>\n"
    more += "[half]\nclass=torch.nn.init.constant_\nval=0.5\n"
    settings = ["trainer.decoders=[<twin>, <decoder>, <tagger>]", "epochs=0"]
    settings += [
        "encoder.embedding_initializer=<half>",
        "attention.initializers=[('*y.weight', <half>)]",
    ]
    train(*settings, more=more)
    weights = toy.weights()
    constant = {key for key, tensor in weights.items() if (tensor == 0.5).all()}
    assert constant == {
        "encoder_input.embeddings.0.weight",
        "attention.key.weight",
        "attention.query.weight",
    }
    assert "tagger.output.weight" in weights
    assert not any(key.startswith("twin") for key in weights)


@pytest.mark.parametrize(
    "path",
    [
        "os.system",
        "my_parts.Encoder",
        "torch.load",
        "torch.nn.functional.torch",
        "torch.hub.load",
        "numpy.load",
        "dataset.dataset.np.load",
        "evaluators.Accuracy.__class__",
        "vocabulary.Path",
        "vocabulary.write_text",
        "vocabulary.Vocabulary.save",
        "monkeyrun.cli.main",
        "monkeyrun.errors.import_extra",
        "nn.native.library.ctypes",
    ],
)
def test_untrusted_files_reach_no_other_code(path):
    with pytest.raises(UserError, match=r"--trust-code|there is no"):
        resolve(path, trusted=False)


def test_untrusted_files_reach_torch_s_small_things():
    for path in [
        "relu",
        "nn.functional.gelu",
        "nn.init.normal_",
        "optim.AdamW",
        "float32",
        "nn.GELU",
    ]:
        assert resolve(f"torch.{path}", trusted=False) is attrgetter(path)(torch)


@pytest.mark.slow
def test_a_damaged_file_gives_a_clear_error_or_works(command, capfd):
    from monkeyrun.cli import main

    toy.write_data()
    generator, statuses = random.Random(0), []
    pieces = ["", "0", "-1", "99999999", "None", "[]", "<train>", "<decoder>", '"', "[", "=", "\n"]
    for _ in range(400):
        lines = toy.INI.splitlines()
        index = generator.randrange(len(lines))
        key, _, value = lines[index].partition("=")
        cut = generator.randrange(len(lines[index]) + 1)
        lines[index] = generator.choice([
            "",
            f"{key}={generator.choice(pieces)}",
            f"{key}={generator.choice(lines).partition('=')[2]}",
            f"{key}=[{value}]",
            lines[index][:cut] + generator.choice(pieces) + lines[index][cut + 1 :],
        ])  # fmt: skip
        Path("toy.ini").write_text("\n".join(lines))
        statuses.append(main(["check", "toy.ini"]))
        err = capfd.readouterr().err
        assert statuses[-1] == 0 or "toy.ini" in err, lines[index]
    assert set(statuses) == {0, 2}
