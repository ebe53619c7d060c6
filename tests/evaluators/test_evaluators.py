import json
import math

import pytest

from monkeyrun import evaluators as e
from monkeyrun.errors import UserError

SPELLINGS = {
    "BLEUEvaluator(n=2)": e.BLEUEvaluator(n=2),
    "BLEUEvaluator(deduplicate=True)": e.BLEUEvaluator(deduplicate=True),
    "ChrFEvaluator()": e.ChrFEvaluator(),
    "GLEUEvaluator()": e.GLEUEvaluator(),
    'AccuracyEvaluator(mask_symbol="O")': e.AccuracyEvaluator(mask_symbol="O"),
    **vars(e),
}


def score(evaluator, hypotheses, references):
    return evaluator(*([line.split() for line in s.split("/")] for s in (hypotheses, references)))


def test_scores_and_names_agree_with_the_recorded_ones(shared):
    golden = json.loads((shared / "neuralmonkey/golden/evaluators.json").read_text("utf-8"))
    assert {key: SPELLINGS[key].name for key in golden["display_names"]} == golden["display_names"]
    unchanged = {"AccuracySeqLevel", "EditDistance", "MSE", "PairwiseMSE"}
    checked = 0
    for corpus in golden["corpora"]:
        expected = {key: value for key, value in corpus["scores"].items() if key in unchanged}
        expected |= corpus.get("independent", {})
        if "BLEU4" in expected:
            expected["SacreBLEU"] = expected["BLEU4"]
        for key, value in expected.items():
            found = SPELLINGS[key](corpus["hypotheses"], corpus["references"])
            assert found == pytest.approx(value), (corpus["name"], key)
            checked += 1
    assert checked > 150


@pytest.mark.parametrize(
    ("evaluator", "hypotheses", "references", "expected"),
    [
        (e.BLEU, "x", "y", 0),
        (e.BLEU1, "a b", "a a a", 50 * math.exp(-0.5)),
        (e.BLEUEvaluator(1, deduplicate=True), "a a b", "a b", 100),
        (e.BLEUEvaluator(1, multiple_references_separator="|"), "a d/x y", "a b | c d/x z", 75),
        (e.SacreBLEUEvaluator("B", lowercase=True, tokenize="13a"), "A b c.", "a b c .", 100),
        (e.GLEUEvaluator(2), "a b x", "a b", 3 / 5),
        (e.ChrFEvaluator(ignored_symbols=["-"]), "a-b c", "abc", 1),
        (e.TER, "c d a b/A", "a b c d/a", 2 / 5),
        (e.WER, "a x c/y", "a b c d/", 3 / 4),
        (e.WER, "a", "", 1),
        (e.Accuracy, "a b c", "a b c d e f g h", 3 / 8),
        (e.Accuracy, "a <unk>", "a zebra", 1 / 2),
        (e.AccuracyEvaluator(mask_symbol="O"), "B/B B", "B O B/O B", 2 / 3),
        (e.AccuracySeqLevel, "a b/c/", "a b/c d/", 2 / 3),
        (e.BIOF1Score, "B-PER I-PER O B-LOC", "B-PER I-PER O B-ORG", 1 / 2),
        (e.BIOF1Score, "O I-PER I-LOC", "O B-PER B-LOC", 1),
        (e.BIOF1Score, "O O/B B I/B", "O O/B B O/B", 2 / 3),
        (e.BIOF1Score, "B-X E-X S-X I-X", "B-X I-X B-X B-X", 1),
        (e.ROUGE_1, "猫 が A", "猫 が a", 2 / 3),
        (e.ROUGE_2, "a b c/", "a b d/a", 1 / 4),
        (e.ROUGE_L, "a x b c", "a b", 2 / 3),
        (e.EditDistance, "abcd", "abxy", 1 / 2),
    ],
)
def test_scores_worked_out_by_hand(evaluator, hypotheses, references, expected):
    assert score(evaluator, hypotheses, references) == pytest.approx(expected)


def test_numbers():
    assert e.MSE([[1.0], [2.0], [3.0]], [["1"], ["2"], ["3"]]) == 0
    assert e.MSE([[1.0, 3.0], 5.0], [[1, 1], ["2"]]) == 13 / 3
    assert e.PairwiseMSE([[1.0, 3.0], 5.0], [[1, 1], ["2"]]) == 5.5
    assert e.MeanSquaredErrorEvaluator(mask_symbol="?")([[9.0, 3.0]], [["?", "1"]]) == 4
    assert e.AverageEvaluator()([1.0, [2.0, 6.0]], [[], []]) == 3
    perplexity = e.PerplexityEvaluator()
    assert perplexity([[math.log(10)] * 3, [math.log(10)]], [[], []]) == pytest.approx(10)
    assert perplexity([[math.log(9), 0.0]], [[]]) == pytest.approx(3)  # a certain token counts
    assert perplexity([[1e9]], [[]]) == math.inf
    for evaluator in (e.MSE, perplexity):
        with pytest.raises(UserError, match="needs numbers"):
            evaluator([["a"]], [["b"]])


def test_directions_and_counts():
    ready = {key: value for key, value in vars(e).items() if isinstance(value, e.Evaluator)}
    lower = {key for key, evaluator in ready.items() if not evaluator.higher_is_better}
    assert lower == {"WER", "TER", "EditDistance", "MSE", "PairwiseMSE"}
    for evaluator in ready.values():
        assert math.isfinite(evaluator([[]], [[]]))
        with pytest.raises(UserError, match="1 hypotheses for 2 references"):
            evaluator([["1"]], [["1"], ["2"]])
