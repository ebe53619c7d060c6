import json
import re
from pathlib import Path

import pytest

from tests import toy

MORE = """
[frozen]
class=model.gradient_blocking.TemporalStatefulView
blocked_object=<encoder>
name='a "b" <i> \\ &lt;'

[tagger]
class=decoders.SequenceLabeler
encoders=[<frozen>]
vocabulary=<letters>
data_id="tags"

[reversed]
class=model.gradient_reversal.StatefulView
reversed_object=<encoder>

[adversary]
class=decoders.Classifier
encoders=[<reversed>]
vocabulary=<letters>
data_id="label"
layers=[]
"""
NAME = 'a "b" <i> \\ &lt;'


@pytest.fixture
def inspect(command):
    toy.write_data()
    Path("toy.ini").write_text(toy.INI + MORE)
    settings = toy.sets("trainer.decoders=[<tagger>, <adversary>]")
    return lambda form: command("inspect", "toy.ini", *settings, "--format", form).out


def test_json_has_the_parts_edges_ops_and_series(inspect):
    found = json.loads(inspect("json"))
    parts = {part["name"]: part for part in found["parts"]}
    assert parts["encoder"]["shapes"] == {
        "output": ["batch", 16],
        "temporal_states": ["batch", "time", 16],
    }
    size = 2 * 3 * (8 * 8 + 8 * 8 + 8 + 8) + 2 * 16
    assert [parts["encoder"][key] for key in ("parameters", "bytes", "trained")] == [
        size,
        4 * size,
        size,
    ]
    assert parts["decoder"]["trained"] == 0
    marked = {(e["source"], e["target"], e["kind"]) for e in found["edges"] if e["kind"] != "data"}
    assert marked == {("encoder", NAME, "blocked"), ("encoder", "reversed", "reversed")}
    assert [(op["part"], op["attributes"]["num_units"]) for op in found["ops"]] == [
        ("encoder", 8),
        ("decoder", 16),
    ]
    assert found["series"] == {
        "train": ["label", "source", "tags"],
        "eval": ["source", "target"],
        "predict": ["source"],
    }
    assert not Path("out").exists()


def test_the_table(inspect):
    text = inspect("text")
    assert re.search(r"tagger +SequenceLabeler +187 +0.7 kB +yes", text)
    assert "encoder -> reversed: gradient reversed" in text


def test_names_stay_text_in_graphs(inspect):
    dot, mermaid = inspect("dot"), inspect("mermaid")
    assert r'label="a \"b\" <i> \\ &amp;lt;\nTemporalStatefulView"' in dot
    assert '"a #34;b#34; #60;i#62; #92; #38;lt#59;<br>TemporalStatefulView"' in mermaid
    for graph in (dot, mermaid):
        assert [graph.count(words) for words in ("blocked", "gradient reversed", "FusedRNN")] == [
            1,
            1,
            2,
        ]
