"""The manual's examples, the experiments and the scripts."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from monkeyrun.cli import build_parser
from monkeyrun.config.checker import Checker
from monkeyrun.config.document import read_document
from monkeyrun.config.schema import Schema
from monkeyrun.config.symbols import resolve
from monkeyrun.config.variables import expand_variables
from monkeyrun.experiment.configuration import Configuration
from tests import toy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "experiments/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def script(command, monkeypatch):
    """Runs one of `scripts/`, in a folder that has the experiments."""
    shutil.copytree(ROOT / "experiments", "experiments")
    monkeypatch.syspath_prepend(ROOT / "scripts")

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "scripts" / name), run_name="__main__")

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        other = page.parent / target if target else page
        assert other.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", other.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    "name", ["README", *(f"docs/{page}" for page in "ini views probing commands training".split())]
)
def test_ini_examples_are_right_but_for_the_sections_that_they_leave_out(name, tmp_path):
    examples = blocks(ROOT / f"{name}.md", "ini")
    assert examples
    for example in examples:
        (tmp_path / "x.ini").write_text(example)
        checker = Checker(expand_variables(read_document(tmp_path / "x.ini")))
        for section in (section for section in checker.document if section.name != "main"):
            schema = Schema(resolve(str(section.get("class"))))
            checker.check(section, schema, checker.keys_to_build(section))
        assert [str(e) for e in checker.errors if "there is no section" not in e.cause] == []


def test_the_commands_in_the_manual_and_in_the_help_have_valid_flags():
    text = "\n".join(path.read_text() for path in [*PAGES, *ROOT.glob("monkeyrun/cli/*.py")])
    lines = re.findall(r"^(?:\$ | +|.*\| )?monkeyrun ([a-z]+ [^|>&#\n]*)", text, re.MULTILINE)
    lines = [line for line in lines if line.split()[0] not in ("is", "runs", "has")]
    assert len(lines) > 15
    for line in lines:
        build_parser().parse_args(shlex.split(line))


def test_the_reference_is_up_to_date(script):
    generated = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["page"]()
    assert generated == (ROOT / "docs/reference.md").read_text(), "run scripts/write_reference.py"


def test_the_public_surface_is_the_pinned_one(script):
    surface = runpy.run_path(str(ROOT / "scripts/public_surface.py"))
    pinned = surface["PINNED"].read_text().splitlines()
    assert surface["broken"](pinned) == [], "users rely on these"
    assert surface["surface"]() == pinned, "run scripts/write_reference.py"
    changes = ["f(a, b=1, c=(1, 2))", "f(a, b=12)", "f(b=1, a)", "f(a, b=1, c)", "g(a, b=1)", "f"]
    assert [new for new in changes if surface["keeps"](new, "f(a, b=1)")] == changes[:1]


def test_the_recipes_among_the_experiments_are_what_init_prints(script, shared, command, train):
    Path("data").mkdir()
    for corpus in ("sigmorphon2021", "multi30k", "ud-partut"):
        Path("data", corpus).symlink_to(shared / "data" / corpus)
    script("prepare_small_tasks.py")
    train("output=runs/translate", "max_steps=1", f"train.data={['train.source'] * 4}")
    texts = [path.read_text() for path in Path("experiments").glob("*.ini")]
    recipes = [text.partition("\n\n") for text in texts if text.startswith("; monkeyrun init")]
    assert len(recipes) == 7
    for line, _, rest in recipes:
        assert command(*shlex.split(line)[2:]).out == rest


def test_the_language_model_of_the_manual(train):
    example = blocks(ROOT / "docs/training.md", "ini")[0].replace("<vocabulary>", "<letters>")
    settings = ["trainer.decoders=[<model>]", "runners=[<xents>, <samples>]", "model.rnn_size=8"]
    scoring = ["model.data_id=source", "evaluation=[('xents', 'source', <perplexity>)]"]
    train(*settings, *scoring, "model.max_output_len=9", "epochs=5", more=example)
    assert 5 < toy.reports(kind="val")[-1]["xents/Perplexity"] < 7  # five letters, and the end


def test_the_experiments_are_in_current_spellings(command):
    for path in ROOT.glob("experiments/*.ini"):
        assert command("upgrade", path).out == path.read_text()
        assert Configuration.read(path).main.get("output") == f"runs/{path.stem}"


@pytest.mark.slow
def test_g2p_and_the_probe_on_its_encoder(script, command):
    script("prepare_cmudict.py")
    for split in ("dev", "test"):
        path = Path(f"data/cmudict/{split}.tsv")
        path.write_text("".join(path.read_text().splitlines(keepends=True)[::20]))
    command("train", "experiments/g2p.ini", "-v", "steps=110", "-s", "batch_size=32")
    assert toy.reports("runs/g2p", "val")[-1]["phones/WER"] < 0.6
    command("train", "experiments/probe.ini", "-s", "max_steps=5")
    encoder = {k: t for k, t in toy.weights("runs/probe").items() if k.startswith("encoder")}
    assert not toy.differing(encoder, toy.weights("runs/g2p", "variables.data"))
    backend = re.compile(r"<br>backend=[^\"]*")
    drawn = command("inspect", "experiments/probe.ini", "--format", "mermaid").out
    assert backend.sub("", drawn) == backend.sub("", *blocks(ROOT / "README.md", "mermaid"))


@pytest.mark.slow
def test_digits(script, command):
    script("prepare_digits.py")
    command(*shlex.split(*blocks(ROOT / "docs/ini.md", "console"))[2:])
    command("train", "experiments/digits.ini", "-s", "epochs=6")
    assert toy.reports("runs/digits", "val")[-1]["digit/Accuracy"] > 0.9


@pytest.mark.slow
def test_the_gpu_check_passes_on_a_cpu(script):
    with pytest.raises(SystemExit) as stop:
        script("gpu_check.py", "--device", "cpu", "--shapes", "1")
    assert stop.value.code == 0
