"""Each task from the user's files to predictions of a moved directory."""

import csv
import pkgutil
import random
import re
import shutil
from pathlib import Path

import pytest

from monkeyrun.experiment.configuration import Configuration
from tests import toy

BRIEFLY = ["-v", "steps=60", "-s", "rate.warmup_steps=5", "-s", "batch_size=16"]
SMALL = toy.sets("encoder.rnn_size=24", "decoder.rnn_size=32", "rate.learning_rate=0.02")


def words(count, letters="abcd"):
    generator = random.Random(0)
    return ["".join(generator.choices(letters, k=generator.randint(2, 3))) for _ in range(count)]


def read(section, path):
    keys = {key: section.get(key) for key in section.entries if key != "class"}
    return list(pkgutil.resolve_name(f"monkeyrun.{section.get('class')}")(**keys)([path]))


@pytest.fixture
def init(command):
    def run(task, *files):
        Path("x.ini").write_text(command("init", task, *files, "--output", "out").out)
        return Configuration.read("x.ini").resolved.sections

    return run


@pytest.fixture
def predictions(command):
    def run(lines, *settings):
        command("train", "x.ini", *BRIEFLY, *settings)
        shutil.move("out", "moved")
        for path in [path for path in Path().iterdir() if path.is_file()]:
            path.unlink()
        Path("input").write_text("\n".join(lines))
        return command("predict", "moved", "input").out.splitlines()

    return run


def test_transduce(init, predictions):
    Path("a.tsv").write_text("".join(f"{w}\t{' '.join(w.upper())}\n" for w in words(200)))
    sections = init("transduce", "a.tsv")
    assert [sections[f"{s}_column"].get("separator") for s in ("source", "target")] == ["", None]
    assert str(sections["main"].get("evaluation")[-1][1]) == "evaluators.WER"
    assert predictions(["ab", "dc"], *SMALL) == ["A B", "D C"]


def test_transduce_with_features(init, predictions):
    rows = (f"{w}\tN;{n}\t{w}{end}\n" for w in words(100) for n, end in (("SG", ""), ("PL", "s")))
    Path("a.tsv").write_text("lemma\tfeatures\tform\n" + "".join(rows))
    features = init("transduce", "a.tsv", "a.tsv")["features_column"]
    assert [features.get(key) for key in ("column", "separator", "header")] == [2, ";", True]
    assert predictions(["ab\tN;PL", "ab\tN;SG"], *SMALL, "-v", "steps=160") == ["abs", "ab"]


@pytest.mark.parametrize(
    "top",
    ["", "word\tipa\n", "Wort\tAussprache\n", "My list\n\n", "My list\t\n\nmot\tprononciation\n"],
)
def test_title_and_header_rows_are_no_examples(init, command, top):
    rows = "".join(f"{w}\t{' '.join(w.upper())}\n" for w in words(60))
    Path("a.tsv").write_text(top + rows)
    section = init("transduce", "a.tsv", "a.tsv")["source_column"]
    assert read(section, "a.tsv") == list(map(list, words(60)))
    Path("bare.tsv").write_text(rows)
    is_sure = "list" in top or "word" in top
    outcome = command("init", "transduce", "a.tsv", "bare.tsv", status=2 if is_sure else 0)
    assert ("bare.tsv:1: its title and header" in outcome.err) == is_sure
    assert ("if it is a header" in outcome.err) == ("Wort" in top)
    assert "header=" not in outcome.out


@pytest.mark.parametrize("third", ["id{}", "the same"])
def test_a_third_column_that_holds_no_features_is_left_alone(init, third):
    rows = (f"{w}\t{w}s\t{third.format(n)}\n" for n, w in enumerate(words(40, "abcdefghijk")))
    Path("a.tsv").write_text("".join(rows))
    sections = init("transduce", "a.tsv")
    assert sections["target_column"].get("column") == 2
    assert "features_column" not in sections


def test_a_header_is_known_by_heading_every_file(init, command):
    rows = [f"{w}\t{w}\n" for w in words(60)]
    for name, own in (("a", rows[:40]), ("b", rows[40:])):
        Path(name).write_text("cab\tdab\n" + "".join(own))
    assert init("transduce", "a", "b")["source_column"].get("header")
    Path("b").write_text("source\ttarget\n" + "".join(rows))
    assert "b:1: its title and header" in command("init", "transduce", "a", "b", status=2).err


def test_a_rare_letter_makes_no_header_of_a_labelled_row(init):
    rows = (f"{w}\t{'xy'[n % 2]}\n" for n, w in enumerate(["añ", *words(60)]))
    Path("a.tsv").write_text("".join(rows))
    assert not init("classify", "a.tsv")["text_column"].get("header")


@pytest.mark.parametrize(
    ("task", "header", "row", "columns"),
    [
        ("classify", "text,label,split", "{w},{three},{two}", {"text": 1, "label": 2}),
        ("classify", "url,text,label", "a/long/way/{n},{w},{two}", {"text": 2, "label": 3}),
        ("classify", "", "1000000{n},{w},{two}", {"text": 2, "label": 3}),
        ("transduce", "id,word,ipa", "w{n},{w},{w}", {"source": 2, "target": 3}),
        ("transduce", "target,source", "{w},{w}", {"source": 2, "target": 1}),
        ("transduce", "form,lemma", "{w},{w}", {"source": 1, "target": 2}),
        ("transduce", "word,url,ipa", "{w},a/{n},{w}", {"source": 1, "target": 3}),
        ("transduce", "word,tags", "{w},{two}", {"source": 1, "target": 2}),
        ("transduce", "", "{n},{w},{w}", {"source": 2, "target": 3}),
        ("transduce", "", "{w},{w}{n},V;{two};{three};P{seven}", {"target": 2, "features": 3}),
        ("transduce", "", "{w},V;{two};{three};P{seven},{w}{n}", {"target": 3, "features": 2}),
    ],
)
def test_each_column_gets_its_role(command, init, task, header, row, columns):
    rows = (
        row.format(n=n, w=w, two="xy"[n % 2], three="klm"[n % 3], seven=n % 7)
        for n, w in enumerate(words(42))
    )
    Path("a.tsv").write_text("\n".join([header, *rows]).replace(",", "\t"))
    sections = init(task, "a.tsv")
    assert {name: sections[f"{name}_column"].get("column") for name in columns} == columns
    said = command("init", task, "a.tsv").err
    assert all(re.search(f"column {n}, .* is the {name}", said) for name, n in columns.items())


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
@pytest.mark.parametrize("text", ["one\ntwo\nthree\nfour {}", 'he said "{}", and left'])
def test_what_the_csv_module_writes_is_read_back(init, delimiter, quoting, text):
    rows = [(text.format(word), n % 2) for n, word in enumerate(words(30))]
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert read(init("classify", "a.csv")["text_column"], "a.csv") == [t.split() for t, _ in rows]


@pytest.mark.parametrize("odd", ['"', '"ab"', '"a" b', 'a "b, c"'])
def test_quotes_in_plain_tsv_are_text(init, odd):
    cells = [*words(30), odd]
    Path("a.tsv").write_text("".join(f"{cell}\t{cell}\n" for cell in cells))
    assert read(init("transduce", "a.tsv")["source_column"], "a.tsv") == list(map(list, cells))


def test_translate_fits_a_script_without_spaces(init, command):
    generator = random.Random(0)
    letters = [chr(0x4E00 + n) for n in range(900)]
    lines = ("".join(generator.choices(letters, k=70)) + "\n" for _ in range(100))
    Path("a.zh").write_text("".join(lines))
    Path("a.en").write_text("a short one\n" * 100)
    sections = init("translate", "a.en,a.zh")
    assert sections["BLEU"].get("tokenize") == "char"
    assert sections["decoder"].get("max_output_len") > 70
    command("check", "x.ini")
    outcome = command("check", "x.ini", "-s", "target_vocabulary.size=300", status=2)
    assert "cannot learn 300 subwords" in outcome.err


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "{n}\t{word}\t_\t_\t{tag}\t_\t0\t_\t_\t_"),
        ("", "{n}\t{word}\t{tag}"),
        ("Word\tPOS\n", "{word}\t{tag}"),
    ],
)
def test_tag_finds_the_words_and_the_tags(init, top, line):
    rows = [line.format(n=1, word="a", tag="X"), line.format(n=2, word="b", tag="Y")]
    Path("a.txt").write_text(top + "\n".join(["# sent_id = 1", *rows, "\n"]) * 3)
    sections = init("tag", "a.txt")
    assert read(sections["words_column"], "a.txt") == [["a", "b"]] * 3
    assert read(sections["tags_column"], "a.txt") == [["X", "Y"]] * 3


def test_translate(init, predictions):
    names = {"a": "one", "b": "two", "c": "three", "d": "four"}
    Path("a.src").write_text("".join(" ".join(map(names.get, w)) + "\n" for w in words(200)))
    Path("a.trg").write_text("".join(" ".join(c.upper() * 2 for c in w) + "\n" for w in words(200)))
    init("translate", "a.src,a.trg", "--test", "a.src,a.trg")
    settings = [
        "decoder.embedding_size=32",
        "output_layer.output_size=32",
        "evaluation=[('target', evaluators.WER)]",
    ]
    assert predictions(["one two", "four three"], *SMALL, *toy.sets(*settings)) == [
        "AA BB",
        "DD CC",
    ]


@pytest.mark.parametrize("line", ["{0} {1}", "{2}\t{0}\t_\t{1}\t_\t_\t0\t_\t_\t_"])
def test_tag_knows_unseen_words_by_their_spelling(init, predictions, line):
    stems = iter(words(400, "abcdefghijk"))
    tags = {"ly": "ADV", "ed": "VERB"}
    sentences = (random.Random(n).choices(list(tags), k=3) for n in range(100))
    rows = (
        [line.format(next(stems) + e, tags[e], n) for n, e in enumerate(s, 1)] for s in sentences
    )
    Path("a.txt").write_text("\n\n".join("\n".join(sentence) for sentence in rows))
    init("tag", "a.txt")
    assert predictions(["abcdely kkkked jjjjed"], "-v", "steps=25") == ["ADV VERB VERB"]


@pytest.mark.parametrize(("delimiter", "repeats"), [(",", 1), (";", 5)])
def test_classify(init, predictions, delimiter, repeats):
    rows = [("id", "kind", "comment")]
    for number, word in enumerate(words(100)):
        label, text = ("very good", f"{word}, yes") if number % 2 else ("bad", f"{word}, no")
        rows.append((str(number), label, '"' + " ".join([text] * repeats) + '"'))
    Path("a.csv").write_text("\ufeff" + "".join(delimiter.join(row) + "\r\n" for row in rows))
    init("classify", "a.csv")
    assert predictions(["ab, yes", "ab, no"], "-v", "steps=25") == ["very good", "bad"]


def test_the_held_out_examples_are_not_trained_on(tmp_path):
    from monkeyrun.dataset import load

    (tmp_path / "n").write_text("".join(f"{n}\n" for n in range(1000)))
    held, rest = (load("d", ["n"], [str(tmp_path / "n")], share=s) for s in ((0, 0.1), (0.1, 1)))
    numbers = [[int(item[0]) for item in dataset.items("n")] for dataset in (held, rest)]
    assert sorted(numbers[0] + numbers[1]) == list(range(1000))
    assert len(numbers[0]) == pytest.approx(100, abs=2)
    assert held.first(5).where("n", 3).line == numbers[0][3] + 1


@pytest.mark.parametrize(
    ("language", "comment"), [("kor", "67 in NFD, against 1,089"), ("vie_hanoi", "the space among")]
)
def test_it_finds_the_symbols_of_real_languages(shared, command, language, comment):
    text = command("init", "transduce", shared / f"data/sigmorphon2021/{language}_train.tsv").out
    assert comment in text and "Symbols between spaces" in text


@pytest.mark.parametrize(
    ("task", "text", "words"),
    [
        ("transduce", "one column\n" * 5, "found no columns"),
        ("transduce", "a\tb\nc\td\ne\nf\tg\n", "a.txt:3: column 2 is missing"),
        ("transduce", "\n", "is empty"),
        ("translate", "a\n", "SOURCE,TARGET"),
        ("tag", "word\n", "found no tags"),
        ("tag", "a X\nb Y\nc X\n", "blank line after each sentence"),
        ("tag", "a _\n\nb _\n", "every word has the tag _"),
        ("classify", "a,x\nb,x\nc,x\n", "no column of labels"),
    ],
)
def test_unfit_files_are_explained(command, task, text, words):
    Path("a.txt").write_text(text)
    assert words in command("init", task, "a.txt", status=2).err
