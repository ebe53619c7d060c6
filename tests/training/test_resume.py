import random
import signal
from pathlib import Path

import pytest

from monkeyrun.training import tensor_file
from tests import toy
from tests.processes import EVERYTHING, EVERYTHING_ON, launch, log


def records(directory):
    """All that a run reports and keeps, but for times."""
    rows = [
        {key: value for key, value in row.items() if "second" not in key}
        for row in toy.reports(directory)
    ]
    state = tensor_file.read_nested(max(Path(directory, "state").glob("*.safetensors")))
    board = sorted((step, value.tag) for step, value in toy.events(directory))
    return rows, board, state["validation"], Path(directory, "variables.data.best").read_text()


def assert_same_run(first, second):
    assert records(first) == records(second)
    for path in Path(first).glob("*.safetensors"):
        assert not toy.differing(toy.weights(first, path.stem), toy.weights(second, path.stem))


@pytest.mark.slow
@pytest.mark.parametrize(("processes", "buffer_size"), [(1, None), (1, 16), (3, 16)])
def test_twenty_kills_change_nothing(command, processes, buffer_size):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI + EVERYTHING)
    settings = ["epochs=20", "checkpoint_period=2", "save_n_best=2", "patience=99"]
    settings += [f"train.buffer_size={buffer_size}", "val_preview_num_examples=1"]
    arguments = ["train", "toy.ini", "--resume", *EVERYTHING_ON, *toy.sets(*settings)]
    assert launch([*arguments, "-s", "output=unbroken"], processes) == [0] * processes, log()

    generator, torn = random.Random(0), 0
    for attempt in range(20):
        sabotage, victim = ("saving", generator.randint(1, 8), None), 0
        if attempt % 2:
            sabotage = ("timer", generator.randint(1, 8), generator.uniform(0, 0.02))
            victim = generator.randrange(processes)
        codes = launch(arguments, processes, sabotage, victim)
        assert codes.pop(victim) == -signal.SIGKILL, log()
        assert all(code == 1 for code in codes), "a dead process must end the others"
        torn += any(Path("out").rglob("*.safetensors.*.partial"))
    assert torn
    assert launch(arguments, processes) == [0] * processes, log()
    assert "resuming after step" in log()
    assert_same_run("unbroken", "out")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "processes"), [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGTERM, 2)]
)
def test_a_signal_saves_and_says_how_to_resume(command, number, processes):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI + EVERYTHING)
    arguments = ["train", "toy.ini", "--resume", *EVERYTHING_ON]
    launch([*arguments, "-s", "output=unbroken"], processes)
    codes = launch(arguments, processes, ("signal", 5, number), victim=processes - 1)
    assert codes == [128 + number] * processes
    assert "--resume" in log() and "Traceback" not in log()
    assert launch(arguments, processes) == [0] * processes
    assert "resuming after step 7" in log()  # the end of the epoch flushes what is accumulated
    assert_same_run("unbroken", "out")


def test_raising_a_limit_goes_on_as_if_it_had_been_there(train):
    train("output=unbroken", "max_steps=12")
    train("epochs=1", "validation_period=epoch")
    train("max_steps=12", flags=["--resume"])
    assert not toy.differing(toy.weights("unbroken"), toy.weights())


def test_resuming_a_finished_run_repeats_nothing(train):
    train("test_datasets=[<val>]")
    before = records("out")
    train("test_datasets=[<val>]", flags=["--resume"])
    assert records("out") == before


def test_a_truncated_state_falls_back_on_the_one_before(train):
    train("output=unbroken", "checkpoint_period=5")
    train("checkpoint_period=5")
    older, newest = sorted(Path("out/state").iterdir())
    newest.write_bytes(newest.read_bytes()[:5000])
    err = train("checkpoint_period=5", flags=["--resume"]).err
    assert f"warning: {newest}" in err and "resuming after step 10" in err
    assert_same_run("unbroken", "out")
    for path in (older, newest):
        path.write_bytes(b"")
    assert f"{newest}: the file is damaged" in train(flags=["--resume"], status=2).err


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("encoder.rnn_size=4", "encoder.rnn_size was 8, and is now 4"),
        ("decoder.rnn_cell=LSTM", 'decoder.rnn_cell was unset, and is now "LSTM"'),
        ("batch_size=4", "main.batch_size"),
        ("optimizer.class=torch.optim.SGD", "optimizer.class"),
        ("letters.max_size=6", "letters.max_size"),
        (
            "train.data=['train.target', 'train.target', 'train.tags', 'train.label']",
            "train.source",
        ),
    ],
)
def test_another_model_or_other_data_is_refused(train, setting, words):
    train("epochs=1")
    before = Path("out/resolved.ini").read_text()
    assert words in train(setting, flags=["--resume"], status=2).err
    assert Path("out/resolved.ini").read_text() == before


def test_an_edited_rate_is_applied_and_data_may_move(train):
    train("epochs=1")
    before = toy.weights()
    Path("train.source").rename("moved")
    moved = "train.data=['moved', 'train.target', 'train.tags', 'train.label']"
    err = train("optimizer.lr=0.0", moved, flags=["--resume"]).err
    assert "optimizer.lr was 0.02, and is 0.0 from now on" in err
    assert toy.reports()[-1]["step"] == 14
    assert not toy.differing(before, toy.weights())


@pytest.mark.slow
def test_the_loss_of_a_process_is_a_plain_error_in_the_others(command):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI)
    codes = launch(["train", "toy.ini"], 2, ("signal", 3, signal.SIGKILL), victim=1)
    assert codes == [1, -signal.SIGKILL]
    assert "lost another process" in log() and "Traceback" not in log()


@pytest.mark.parametrize(
    "options",
    [
        "rnn_mode='lstm'|num_layers=2|num_proj=4|dropout=0.2|seed=1|seed2=2|layer_norm=True",
        "rnn_mode='gru'|input_mode='skip_input'|recurrent_dropout=0.2|zoneout=0.1|truncate=2",
        "rnn_mode='rnn_relu'|backend='torch'",
    ],
)
def test_every_option_of_the_rnn_trains_and_resumes_from_an_ini(train, command, options):
    more = "[cell]\nclass=nn.RNNSpec\nnum_units=8\n" + options.replace("|", "\n")
    settings = ["encoder.rnn_cell=<cell>", "decoder.rnn_cell=<cell>", "decoder.rnn_size=None"]
    train(*settings, "output=unbroken", more=more)
    train(*settings, "max_steps=5", more=more)
    train(*settings, flags=["--resume"], more=more)
    assert not toy.differing(toy.weights("unbroken"), toy.weights())
    losses = [row["loss"] for row in toy.reports("unbroken", "train")]
    assert losses[-1] < losses[0]
    assert options.split("|")[1].replace("'", "") in command("inspect", "out").out
