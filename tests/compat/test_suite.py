"""Neural Monkey's own test experiments, unchanged."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from monkeyrun.compat.legacy import upgrade
from monkeyrun.experiment.configuration import Configuration


@pytest.fixture
def suite(shared, command):
    shutil.copytree(shared / "neuralmonkey/suite", "suite", copy_function=shutil.copyfile)
    for folder in (Path("suite"), *Path("suite").rglob("*/")):
        folder.chmod(0o755)
    return Path("suite").resolve()


@pytest.mark.slow
def test_every_command_passes(suite, command, monkeypatch):
    monkeypatch.chdir(suite)
    lines = Path("commands.txt").read_text().splitlines()
    assert len(lines) == 22
    for words in map(shlex.split, lines):
        start = words.index("monkeyrun")
        for assignment in words[:start]:
            monkeypatch.setenv(*assignment.split("=", 1))
        command(*words[start + 1 :])
    (single,), (duplicate,) = (
        json.loads(Path(f"{n}.json").read_text()) for n in ("single", "duplicate")
    )
    assert "target_beam.rank001/BLEU-4" in single
    assert duplicate == pytest.approx(single, 1e-5)
    assert "target/bleu" in json.loads(Path("small.json").read_text())[0]


def test_an_upgraded_file_means_the_same_and_keeps_its_comments(suite, command, monkeypatch):
    def meaning(document):
        return {s.name: {key: entry.value for key, entry in s.entries.items()} for s in document}

    monkeypatch.setenv("NM_EXPERIMENT_NAME", "x")
    for path in suite.glob("tests/*.ini"):
        Path("new.ini").write_text(text := command("upgrade", path).out)
        old, new = (Configuration.read(own, now="now") for own in (path, "new.ini"))
        assert (
            meaning(new.resolved)
            == meaning(old.resolved)
            == meaning(upgrade(old.resolved).document)
        )
        assert command("upgrade", "new.ini").out == text
        lines = text.splitlines()
        assert [line for line in path.read_text().splitlines() if line[:1] in (";", "#")] == [
            line for line in lines if line[:1] in (";", "#")
        ]
        assert not any(
            old in line for line in lines if line[:1] != ";" for old in ("=tf", "keep_prob")
        )
