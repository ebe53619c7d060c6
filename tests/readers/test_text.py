import numpy as np
import pytest

from monkeyrun.errors import UserError
from monkeyrun.readers.conllu_reader import conllu_reader, token_per_line_reader
from monkeyrun.readers.plain_text_reader import (
    T2TReader,
    UtfPlainTextReader,
    column_separated_reader,
    csv_reader,
    string_reader,
    tokenized_text_reader,
    tsv_reader,
)
from monkeyrun.readers.string_vector_reader import (
    FloatVectorReader,
    IntVectorReader,
    get_string_vector_reader,
)
from tests.readers.saved import WAYS, save


def word(number, form, tag="X"):
    return f"{number}\t{form}\t_\t{tag}" + "\t_" * 6 + "\n"


TREES = (
    f"# text = du\n{word('1-2', 'du')}{word(1, 'é', 'ADP')}{word(2, '#', 'DET')}"
    f"{word('2.1', 'gap')}\n\n{word(1, 'b')}\n"
)
CLEAN = [
    (UtfPlainTextReader, "é b\n\nc\n", [["é", "b"], [], ["c"]]),
    (tokenized_text_reader(separator=""), "é b\nc\n", [["é", " ", "b"], ["c"]]),
    (T2TReader, "é b, c_1\n\nd\n", [["é", "b", ", ", "c", "_", "1"], [], ["d"]]),
    (tsv_reader(1, ""), 'é b\tx\n\n\t\n"c\ty\n', [["é", " ", "b"], ['"', "c"]]),
    (tsv_reader(2, ";"), "\tN; é b\nb\tV;\textra\n", [["N", "é b"], ["V"]]),
    (csv_reader(2), '1, "é, ""b"""\n,\n2,"c\nd"\n', [["é,", '"b"'], ["c", "d"]]),
    (csv_reader("Café"), "Report\n\nid, café\n1,a b\n", [["a", "b"]]),
    (csv_reader(2, header=True, skip_rows=1, delimiter=";"), "Title\nx;y\n1;a,b\n", [["a,b"]]),
    (csv_reader(2), "sep=;\n1;a,b\n", [["a,b"]]),
    (column_separated_reader(2, r"\t", '"'), '"a"\t"b\tc"\n', [["b", "c"]]),
    (tsv_reader(2, quotechar=""), '"a"\t"b"\n', [['"b"']]),
    (conllu_reader("form"), TREES, [["é", "#"], ["b"]]),
    (conllu_reader(4), TREES, [["ADP", "DET"], ["X"]]),
    (token_per_line_reader(2), "-DOCSTART- O\n\na B\n# O\n\n\nc d\tI\n", [["B", "O"], ["I"]]),
    (
        token_per_line_reader(2, header=True),
        "# newdoc\nw t\n# O\n\n# id = 2\nb I\n",
        [["O"], ["I"]],
    ),
    (FloatVectorReader, "1 -2.5\n\n1e2\n", [[1, -2.5], [100]]),
]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("reader", "text", "expected"), CLEAN)
def test_files_as_people_save_them(tmp_path, way, reader, text, expected):
    assert list(map(list, reader([save(tmp_path, text, way)]))) == expected


@pytest.mark.parametrize("reader", [case[0] for case in CLEAN])
def test_an_empty_file_is_named(tmp_path, reader):
    with pytest.raises(UserError, match="nothing: the file is empty"):
        list(reader([save(tmp_path, "", "bom", "nothing")]))


@pytest.mark.parametrize("reader", [UtfPlainTextReader, csv_reader(1), tsv_reader(1)])
def test_other_line_separators_stay_inside_the_line(tmp_path, reader):
    assert list(reader([save(tmp_path, "a\u2028b\x85c\fd\n")])) == [list("abcd")]


def test_normalization():
    assert tokenized_text_reader(normalization="NFD", separator="").parse("한") == list(
        "\u1112\u1161\u11ab"
    )
    assert tokenized_text_reader(normalization=None).parse("e\u0301") == ["e\u0301"]
    assert string_reader().parse("e\u0301  b") == "é  b\n"


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1)])
def test_other_encodings_are_not_guessed(tmp_path, encoding, line):
    path = tmp_path / "file"
    path.write_text("a\né\n", encoding)
    with pytest.raises(UserError, match=rf"(?s)file:{line}: .*encoding="):
        list(UtfPlainTextReader([str(path)]))
    assert list(csv_reader(1, encoding=encoding)([str(path)])) == [["a"], ["é"]]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (tsv_reader(2), "a\tb\n\nc\n", "file:3: column 2 is missing"),
        (csv_reader(2), "a;b\n", 'file:1: .*delimiter=";"'),
        (csv_reader("text"), "id;text\n1;a, b\n", 'file:1: .*delimiter=";"'),
        (csv_reader(1), "id\ttext\n1\ta, b\n", r'file:2: .*delimiter="\\t"'),
        (csv_reader("txet"), "id,text\n1,a\n", "file:1: .*did you mean text"),
        (csv_reader("a"), "a,A\n1,2\n", "file:1: 2 columns are named a"),
        (csv_reader(2), '"a\nb",x\nc, d,y\n', "file:3: the row has 3 cells"),
        (csv_reader(1), 'a\n"b\nc\n', "file:2: the row's quotes"),
        (tsv_reader(2), 'a\tx\n"b\tc"\ty\n', "file:2: the row has 3 cells"),
        (tsv_reader(1), '"a"\t"b"\n', "file:1: every cell is in quotes"),
        (conllu_reader("form"), "1 a _ X _ _ _ _ _ _\n", "file:1: CoNLL-U has 10 columns"),
        (conllu_reader("form"), word(1, "a") + word(1, "b"), "file:2: expected the word number 2"),
        (conllu_reader("upos"), word(1, "a", ""), "file:1: the column is empty"),
        (token_per_line_reader(2), "a B\nb\n", "file:2: column 2 is missing"),
        (FloatVectorReader, "1\n1,5\n", "file:2: .*1,5"),
        (FloatVectorReader, "nan\n", "file:1: nan is not a finite"),
        (IntVectorReader, "1.5\n", "file:1: .*int32"),
        (get_string_vector_reader(np.int64, columns=2), "1 2\n3\n", "file:2: .*1 numbers"),
    ],
)
def test_errors_give_file_line_and_cause(tmp_path, reader, text, message):
    with pytest.raises(UserError, match=f"(?s){message}"):
        list(reader([save(tmp_path, text)]))


def test_empty_cells_are_kept_and_reported_once(tmp_path, caplog):
    reader, path = tsv_reader(2), save(tmp_path, "Title\t\na\tb\n")
    assert list(reader([path])) == list(reader([path])) == [[], ["b"]]
    assert caplog.text.count("file:1: column 2 is empty, in 1 of 2 rows") == 1


def test_a_very_long_cell_is_read(tmp_path):
    assert len(next(csv_reader(2)([save(tmp_path, "1," + "a " * 100_000)]))) == 100_000


def test_bad_options_name_their_key():
    for key, make in [
        ("column", lambda: tsv_reader(0)),
        ("column", lambda: conllu_reader("pos")),
        ("delimiter", lambda: csv_reader(1, delimiter="||")),
    ]:
        with pytest.raises(UserError) as caught:
            make()
        assert caught.value.key == key


def test_a_real_treebank(shared):
    path = shared / "data/ud-partut/en_partut-ud-test.conllu"
    lines = path.read_text("utf-8").splitlines()
    sentences = list(conllu_reader("upos")([str(path)]))
    assert len(sentences) == sum(line.startswith("# sent_id") for line in lines)
    assert sum(map(len, sentences)) == sum(line.split("\t")[0].isdigit() for line in lines)
