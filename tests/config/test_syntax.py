import random

import pytest

from monkeyrun.config.document import read_document
from monkeyrun.config.values import Reference, Symbol, ValueParser, parse_loosely, render
from monkeyrun.config.variables import expand_variables
from monkeyrun.errors import UserError


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        path = tmp_path / "x.ini"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        document = read_document(path)
        for setting in overrides:
            document.override(setting)
        return {
            s.name: {k: e.value for k, e in s.entries.items()} for s in expand_variables(document)
        }

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("002", 2),
        ("+1", 1),
        ("1e-3", 0.001),
        ("1E+3", 1000.0),
        (".5", 0.5),
        ("-5.", -5.0),
        ("true", True),
        ("None", None),
        ("'single'", "single"),
        ('""', ""),
        ('"""', '"'),
        (r'"C:\data\train.txt"', r"C:\data\train.txt"),
        ('"50% or 50%%"', "50% or 50%"),
        ('"say "hi" twice"', 'say "hi" twice'),
        ('"a ; b # c" ; "comment"', "a ; b # c"),
        ('"{{x}}"', "{x}"),
        ("a.b._c", Symbol("a.b._c")),
        ("<enc.v1.input>  # comment", Reference("enc.v1.input")),
        ("[1,] ; comment", [1]),
        ("(7)", (7,)),
        ("()", ()),
        ('[[1, [2]], ((3), "a, b]", ")")]', [[1, [2]], ((3,), "a, b]", ")")]),
        ('[\n  1, ; one\n\n# two\n  "b",\n  [True]\n]', [1, "b", [True]]),
    ],
)
def test_values(read, text, value):
    found = read(f"[s]\nkey = {text}\nnext: 1\n")["s"]
    assert found == {"key": value, "next": 1}
    assert isinstance(found["key"], type(value))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[s]\nkey=word", 2, '"word"'),
        ("[s]\nkey=two words", 2, "quote"),
        ("[s]\nkey=data/train.txt", 2, '"data/train.txt"'),
        ("[s]\nkey=\nb=1", 2, "expected a value"),
        ("[s]\nkey=.", 2, "cannot understand"),
        ("[s]\nkey=1)", 2, "after the value"),
        ('[s]\nkey="open', 2, "does not end"),
        ("[s]\nkey=“curly”", 2, "straight quotes"),
        ("[s]\nkey=[1,\n2\nother=3", 2, "never closed"),
        ("[s]\nkey=[1,\n[t]\n", 2, "never closed"),
        ("[s]\nkey=[1,\n2 3]", 3, "expected a comma"),
        ("[s]\nkey=1\nKEY=2", 3, "line 2"),
        ("[s]\n[t]\n[s]", 3, "line 1"),
        ("key=1", 1, "no section"),
        ("[s]\nnonsense", 2, "key=value"),
        ("[s]\nkey=$nowhere_defined", 2, "-v nowhere_defined="),
        ('[s]\nkey="{"', 2, "{{"),
        ('[vars]\na=1\n[s]\nkey="{a.real}"', 4, "variable's name"),
        ('[vars]\na=1\n[s]\nkey="{a:9999999999}"', 4, "no wider"),
        ("[vars]\na=$b\nb=1", 2, "no variable b"),
        ("[main]\na=<main.a>", 2, "defined by itself"),
        ("[s]\nkey=" + "[" * 10_000 + "]" * 10_000, 2, "limit of 64"),
        (b"[s]\nkey=1\nname='caf\xe9'", 3, "UTF-8"),
    ],
)
def test_errors_have_a_line_and_a_fix(read, text, line, words):
    with pytest.raises(UserError) as error:
        read(text)
    assert f"x.ini:{line}:" in str(error.value)
    assert words in str(error.value)


def test_all_errors_of_syntax_come_together(read):
    with pytest.raises(UserError, match=r"(?s)2 errors.*x.ini:2:.*x.ini:5:"):
        read("[s]\na=[x,\n1]\nb=1\nc=?\n")


@pytest.mark.parametrize("doubling", ["[$v{0}, $v{0}]", '"{{v{0}}}{{v{0}}}"', "[$v{0}]"])
def test_variables_cannot_grow_without_bound(read, doubling):
    lines = [f"v{i + 1}={doubling.format(i)}" for i in range(70)]
    with pytest.raises(UserError, match="limit"):
        read("\n".join(["[vars]", 'v0="x"', *lines]))


def test_a_file_as_windows_saves_it(read):
    clean = '[s]\na=[1,\n2]\nb="x"\n'
    saved = "\ufeff" + "".join(f"\t  {line} \r\n" for line in clean.splitlines())
    assert read(saved) == read(clean) == read(clean.replace("\n", "\r"))


def test_variables(read, monkeypatch):
    for name, text in {"SIZE": "12", "QUOTED": '"a"', "BARE": "a", "FILE": "a.txt"}.items():
        monkeypatch.setenv(name, text)
    sections = read(
        "[vars]\nRate=0.5\nparts=[<a>, $SIZE]\n[DEFAULT]\nshared=1\n[main]\nsize=$SIZE\n[s]\n"
        'a="{Rate:.2f} {rate} {QUOTED}{BARE} {FILE}"\nb=$parts\nc=<main.size>\nd="{TIME}"'
    )
    assert len(sections["s"].pop("d")) == len("2000-01-01-00-00-00")
    expected = {"shared": 1, "a": "0.50 0.5 aa a.txt", "b": [Reference("a"), 12], "c": 12}
    assert sections["s"] == expected


def test_overrides(read):
    text = '[vars]\nfolder="{root}/x"\nn=1\n[main]\na=$folder\nb=$n\n[enc.v1]\nsize=1'
    overrides = ["vars.root=/data", "vars.N=2", "enc.v1.SIZE=3", r"c=C:\runs\a b", "d=a#b"]
    assert read(text, *overrides) == {
        "main": {"a": "/data/x", "b": 2, "c": r"C:\runs\a b", "d": "a#b"},
        "enc.v1": {"size": 3},
    }
    assert parse_loosely("train.txt") == Symbol("train.txt", may_be_text=True)
    with pytest.raises(UserError, match="-s epochs: this sets no key"):
        read(text, "epochs")


def random_value(generator, depth=0):
    if depth < 3 and generator.random() < 0.4:
        items = [random_value(generator, depth + 1) for _ in range(generator.randrange(4))]
        return generator.choice([list, tuple])(items)
    text = "".join(generator.choices('ab ,;#%{}[]()<>$\\\té"', k=generator.randrange(8)))
    number = generator.uniform(-1, 1) * 10 ** generator.randint(-20, 20)
    return generator.choice([text, text, number, int(number), None, False, Reference("a.b")])


def test_what_is_rendered_reads_back(read):
    generator = random.Random(0)
    values = {f"k{i}": random_value(generator) for i in range(500)}
    assert read("[s]\n" + "\n".join(f"{k}={render(v)}" for k, v in values.items()))["s"] == values


def test_any_text_is_a_value_or_a_clear_error():
    generator, parsed = random.Random(1), 0
    for _ in range(5000):
        text = "".join(generator.choices("[]()\"',;#<>$.1e-a \n", k=generator.randrange(10)))
        try:
            ValueParser(text).parse()
            parsed += 1
        except UserError:
            pass
    assert 100 < parsed < 4900
