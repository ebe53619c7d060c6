import re

from monkeyrun.config.builder import Builder
from monkeyrun.config.checker import Checker
from monkeyrun.config.document import read_document
from monkeyrun.config.schema import Schema
from monkeyrun.config.variables import expand_variables
from monkeyrun.dataset import Dataset
from monkeyrun.vocabulary import Vocabulary


def main(data: Dataset, letters: Vocabulary):
    """The keys of the test's [main]."""


def test_the_example_in_the_docs(pytestconfig, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs" / "data.md").read_text("utf-8")
    (example,) = re.findall(r"(?s)```ini\n(.*?)```", page)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.tsv").write_text("a b\tEY B IY\n")
    (tmp_path / "x.ini").write_text(
        f"[main]\ndata=<train_data>\nletters=<source_vocabulary>\n{example}"
    )
    document, schema = expand_variables(read_document("x.ini")), Schema(main)
    checker = Checker(document)
    checker.check(document.sections["main"], schema, schema.keys)
    assert not checker.errors
    built = Builder(checker, 0).arguments(document.sections["main"], schema, schema.keys)
    (batch,) = built["data"].training_batches(None, 0, 0)
    assert batch.indices("source", built["letters"], None)[0].tolist() == [[4, 5, 6]]
    assert batch["target"] == [["EY", "B", "IY"]]
