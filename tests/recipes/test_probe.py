import csv
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests import toy

NEW_DATA = """
[main]
test_datasets=[<dev>]

[dev]
class=dataset.load
series=["words", "tags"]
data=[("b.conllu", <form>), ("b.conllu", <upos>)]

[form]
class=readers.conllu_reader.conllu_reader
column="form"

[upos]
class=readers.conllu_reader.conllu_reader
column="upos"
"""


def write_treebank(path, count, seed):
    """A word's tag is whether it starts with a vowel, or for `b` whether it starts the sentence."""
    generator, sentences = random.Random(seed), []
    for _ in range(count):
        words = generator.choices([*"abcde", f"c{'de'[seed]}"], k=4)
        tags = ["V" if w[0] in "ae" or (w == "b" and not n) else "C" for n, w in enumerate(words)]
        sentences.append(list(zip(words, tags, strict=True)))
    rows = (
        [f"{n}\t{w}\t_\t{t}\t_\t_\t0\t_\t_\t_" for n, (w, t) in enumerate(s, 1)] for s in sentences
    )
    Path(path).write_text("\n\n".join(map("\n".join, rows)))
    return sentences


@pytest.mark.parametrize("source", ["model", "run"])
def test_from_a_treebank_to_a_table_and_a_plot(command, train, pretrained, source):
    if source == "run":
        train("output=source")
    else:
        shutil.copytree(pretrained("bert"), "source")
    seen, unseen = write_treebank("a.conllu", 30, 0), write_treebank("b.conllu", 20, 1)
    ini = command("init", "probe", "a.conllu", "b.conllu", "--model", "source", "--output", "out")
    Path("x.ini").write_text(ini.out)
    if source == "run":
        shutil.copytree("source", "out")
        by_ini = command("init", "probe", "a.conllu", "--model", "toy.ini").out
        assert 'directory="out"' in by_ini
        shutil.rmtree("out")
    outcome = command(
        "train", "x.ini", *toy.sets("optimizer.lr=0.05", "batch_size=10", "epochs=25")
    )
    rows = list(csv.DictReader(Path("out/probes.tags.dev.csv").read_text().splitlines()))
    assert [row["layer"] for row in rows] == list("012" if source == "model" else "01")
    assert Path("out/probes.tags.dev.png").read_bytes().startswith(b"\x89PNG")
    last = {key: float(value) for key, value in rows[-1].items()}
    assert last["selectivity"] == pytest.approx(last["accuracy"] - last["control"], abs=0.002)
    assert max(float(row["accuracy"]) for row in rows) > 75  # a constant tag gets 65

    pairs, test = Counter(p for s in seen for p in s), [p for s in unseen for p in s]
    guesses = {word: tag for (word, tag), _ in reversed(pairs.most_common())}
    assert last["baseline"] == pytest.approx(sum(guesses.get(w, "C") == t for w, t in test) / 0.8)

    shutil.move("out", "moved")
    for folder in ("source", "cache"):
        shutil.rmtree(folder)
    Path("a.conllu").unlink()
    Path("input").write_text("".join(" ".join(w for w, _ in s) + "\n" for s in unseen))
    tags = command("predict", "moved", "input").out.split()
    hits = sum(own == tag for own, (_, tag) in zip(tags, test, strict=True))
    assert last["accuracy"] == pytest.approx(hits / 0.8)
    table = command("eval", "moved").out.partition("\n")[2]
    assert table in outcome.err and "selectivity" in table
    Path("new.ini").write_text(NEW_DATA)
    assert command("eval", "moved", "new.ini").out.endswith(table)
    assert not Path("cache").exists()  # a directory does not choose where files are written
