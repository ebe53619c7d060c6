from collections import Counter

import numpy as np
import pytest
import torch

from monkeyrun import runners
from monkeyrun.attention import Attention
from monkeyrun.dataset.batch import Batch
from monkeyrun.decoders import BeamSearchDecoder, Classifier, Decoder, SequenceLabeler
from monkeyrun.encoders import SentenceEncoder
from monkeyrun.errors import UserError
from monkeyrun.graph import Context, Model, Plan, Run
from monkeyrun.model.gradient_blocking import StatefulView
from monkeyrun.runners.ctc_debug_runner import CTCDebugRunner
from monkeyrun.runners.perplexity_runner import PerplexityRunner
from monkeyrun.runners.tensor_runner import RepresentationRunner, TensorRunner
from monkeyrun.testing import check_part
from monkeyrun.vocabulary import END, PAD
from tests.attention.cases import ATTENTIONS
from tests.decoders.cases import CASES, rnn_decoder
from tests.model import harness
from tests.model.harness import EXAMPLES, TAGS, WORDS, named, run_of, shaken


def built(name):
    return shaken(CASES[name].build())


def beam(name):
    return BeamSearchDecoder(built(name), 3, 6, 0.6)


def alone(part, context=Context.EVAL, examples=EXAMPLES):
    return [(part, run_of(part, context, examples))]


def alignment(name):
    decoder = shaken(rnn_decoder(name).build())
    return runners.WordAlignmentRunner("out", decoder.attentions[0], decoder)


def translator():
    encoder = named("encoder", SentenceEncoder(WORDS, "words", 3, 2))
    attentions = [named("att", Attention(encoder))]
    decoder = Decoder([StatefulView(encoder)], TAGS, "target", 4, 0.3, 3, attentions=attentions)
    return shaken(named("decoder", decoder), 0.7)


RUNNERS = {
    **{
        f"greedy {n}": lambda n=n: runners.GreedyRunner("out", built(n))
        for n in ("nematus", "flat", "classifier")
    },
    **{
        f"plain {n}": lambda n=n: runners.PlainRunner("out", built(n))
        for n in ("linear", "ctc", "labeler")
    },
    **{
        f"beam {n}": lambda n=n: runners.BeamSearchRunner("out", beam(n), 2)
        for n in ("fed LSTM", "hierarchical")
    },
    **{f"alignment {n}": lambda n=n: alignment(n) for n in ATTENTIONS},
    "label": lambda: runners.LabelRunner("out", built("labeler")),
    "logits": lambda: runners.LogitsRunner("out", built("classifier")),
    "regression": lambda: runners.RegressionRunner("out", built("regressor")),
    "xent": lambda: runners.XentRunner("out", built("serial")),
    "perplexity": lambda: PerplexityRunner("out", built("labeler")),
    "sampling": lambda: runners.SamplingRunner("out", built("linear"), 3.0),
    "saliency": lambda: runners.SaliencyRunner("out", translator()),
    "ctc debug": lambda: CTCDebugRunner("out", built("ctc")),
    **{
        f"tensor {member}": lambda name=name, member=member: RepresentationRunner(
            "out", built(name), member
        )
        for name, member in [
            ("linear", "runtime_logits"),
            ("linear", "train_logits"),
            ("ctc", "log_probabilities"),
            ("labeler", "logits"),
        ]
    },
}


def numbers(item):
    if isinstance(item, list) and item and isinstance(item[0], str):
        return (
            [float(n) for n in item[0].split(",")]
            if "," in item[0]
            else [hash(t) % 997 for t in item]
        )
    return item


@pytest.mark.parametrize("name", RUNNERS)
def test_outputs_and_losses_do_not_depend_on_the_batch(name):
    runner = RUNNERS[name]()
    model, batch = Model([runner.part]), Batch.of(EXAMPLES)

    def members(batch, context=Context.EVAL):
        return [(runner.part, Run(Plan(model, [runner.part], context), batch))]

    whole, singles = members(batch), [members(batch.select([row])) for row in range(len(batch))]
    for item, single in zip(runner.outputs(whole), singles, strict=True):
        (other,) = runner.outputs(single)
        assert np.shape(item) == np.shape(other)
        np.testing.assert_allclose(numbers(item), numbers(other), rtol=1e-3, atol=1e-4)
    assert len(runner.losses(whole)) == len(runner.loss_names)
    for loss, *pieces in zip(*map(runner.losses, [whole, *singles]), strict=True):
        assert float(loss.total) == pytest.approx(sum(float(p.total) for p in pieces), rel=1e-3)
        assert loss.size == sum(piece.size for piece in pieces)
    if not runner.needs_references:
        series = Plan(model, [runner.part], Context.PREDICT).series()
        assert not {"target", "tags", "number"} & set(series)
        inputs = Batch.of({name: EXAMPLES[name] for name in [*series, "vector"]})
        np.testing.assert_equal(
            runner.outputs(members(inputs, Context.PREDICT)), runner.outputs(whole)
        )
    model.precision = "bf16"
    assert len(runner.outputs(members(batch))) == len(batch)


@pytest.mark.parametrize("name", [*ATTENTIONS, "serial", "flat transformer"])
def test_a_beams_scores_are_those_of_teacher_forcing(name):
    case = rnn_decoder(name, "LSTM", fed=True) if name in ATTENTIONS else CASES[name.split()[0]]
    decoder = shaken(case.build(), 0.6)
    searcher = BeamSearchDecoder(decoder, 3, 5, 1.0)
    ranks = runners.beam_search_runner_range("out", searcher)
    assert [r.output_series for r in ranks] == ["out.rank001", "out.rank002", "out.rank003"]
    ((_, run),) = members = alone(searcher)
    tokens, scores = searcher.search(members)
    for rank in range(3):
        lengths = ((tokens[:, rank] != END).sum(1) + 1).clamp(max=5)
        xents = decoder.xents_of(decoder.force(run, tokens[:, rank], lengths))
        torch.testing.assert_close(-xents.sum(1) * 6 / (5 + lengths), scores[:, rank])


def test_a_beam_keeps_the_rules():
    check_part(beam("nematus"), EXAMPLES)
    harness.assert_bf16_is_near_float32(beam("serial"))


def test_an_ensemble_averages_probabilities():
    members = alone(built("classifier")) + alone(built("classifier"))
    head = members[0][0]
    mean = sum(part.logits(run)[:, 0].softmax(1) for part, run in members) / 2
    expected = [TAGS.decode([index]) for index in mean.argmax(1).tolist()]
    assert runners.GreedyRunner("out", head).outputs(members) == expected
    chances = mean[range(4), [4, 5, 4, 5][::-1]].numpy()[:, None]
    np.testing.assert_allclose(
        runners.XentRunner("out", head).outputs(members), -np.log(chances), 1e-4, 1e-5
    )
    np.testing.assert_allclose(
        PerplexityRunner("out", head).outputs(members), 1 / chances[:, 0], 1e-4
    )


def test_an_ensemble_of_regressors_scores_its_mean():
    members = alone(built("regressor")) + alone(built("regressor"))
    runner = runners.RegressionRunner("out", members[0][0])
    mean = sum(part.predictions(run).numpy() for part, run in members) / 2
    np.testing.assert_allclose(runner.outputs(members), mean, 1e-6)
    ((total, size, _),) = runner.losses(members)
    assert total / size == pytest.approx(np.mean((mean - EXAMPLES["number"]) ** 2))


def constant(chances):
    """A decoder with the same distribution at every step."""
    decoder = CASES["concat"].build()
    decoder.output.weight.detach().zero_()
    decoder.output.bias.detach().copy_(torch.tensor(chances).log().clamp(min=-50))
    return decoder


def test_greedy_losses_by_hand():
    decoder = constant([0.4, 0, 0.1, 0, 0.3, 0.2, 0])
    members = alone(decoder, examples={"vector": [np.ones(4)], "target": [["x", "y"]]})
    assert runners.GreedyRunner("out", decoder).outputs(members) == [[TAGS.words[PAD]] * 5]
    assert runners.PlainRunner("out", decoder).outputs(members) == [["x"] * 5]
    losses = [
        (float(total), size)
        for total, size, _ in runners.GreedyRunner("out", decoder).losses(members)
    ]
    xent = pytest.approx(-np.log(0.3 * 0.2 * 0.1))
    assert losses == [(xent, 3), (xent, 5)]


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(1.0, [0.6, 0.3, 0.1]), (0.5, [36 / 46, 9 / 46, 1 / 46]), (1e-60, [1, 0, 0])],
)
def test_samples_follow_the_distribution(temperature, expected):
    decoder = constant([0, 0, 0, 0, 0.6, 0.3, 0.1])
    members = alone(decoder, Context.PREDICT, {"vector": [np.ones(4)] * 600})
    first, second = (runners.SamplingRunner("out", decoder, temperature, seed) for seed in (0, 1))
    counts = Counter(token for row in first.outputs(members) for token in row)
    assert [counts[token] / 3000 for token in "xyz"] == pytest.approx(expected, abs=0.025)
    assert (first.outputs(members) == second.outputs(members)) == (expected[0] == 1)


def test_logits_can_be_picked_also_at_index_zero():
    ((head, run),) = members = alone(built("classifier"))
    logits = head.logits(run)[0, 0]
    for keys, expected in [
        ({"pick_index": 0}, logits.softmax(0)[:1]),
        ({"pick_value": "y"}, logits.softmax(0)[5:6]),
        ({"normalize": False}, logits),
    ]:
        assert numbers(["0," + runners.LogitsRunner("out", head, **keys).outputs(members)[0][0]])[
            1:
        ] == pytest.approx(expected.tolist())


def test_tensors_by_their_part_and_member():
    members = [built("labeler"), built("labeler")]
    tensors = [
        TensorRunner("out", [m, m.encoders[0]], ["logits", "temporal_states"]) for m in members
    ]
    ensemble = [alone(runner.part)[0] for runner in tensors]
    first, second = tensors[0].outputs(ensemble)[1]
    np.testing.assert_array_equal(first["frames/temporal_states"], EXAMPLES["frames"][1])
    np.testing.assert_array_equal(second["N/logits"], members[1].logits(ensemble[1][1])[1, :3])
    tensors[0].select_session = 1
    np.testing.assert_equal(tensors[0].outputs(ensemble)[1], second)
    with pytest.raises(UserError, match="did you mean logits"):
        RepresentationRunner("out", members[0], "logit")


@pytest.mark.parametrize("kind", ["decoder", "classifier", "labeler"])
def test_saliency_is_the_slope_of_the_confidence_when_an_embedding_is_scaled(kind):
    head = translator()
    encoder = head.attentions[0].encoder
    if kind != "decoder":
        head = (
            Classifier([encoder], TAGS, "target", [])
            if kind == "classifier"
            else SequenceLabeler([encoder], TAGS, "tags")
        )
    model, examples = Model([head], dtype=torch.float64), {"words": [list("abc"), ["d"], []]}
    table = encoder.input_sequence.tables[0].weight.detach()

    def confidence(word, factor):
        table[WORDS.index(word)] *= factor
        value = head.confidence(run_of(head, Context.PREDICT, examples, model)).sum().item()
        table[WORDS.index(word)] /= factor
        return value

    runner, run = (
        runners.SaliencyRunner("out", head),
        run_of(head, Context.PREDICT, examples, model),
    )
    with torch.no_grad():
        saliencies = runner.outputs([(head, run)])
    for row, words in zip(saliencies, examples["words"], strict=True):
        slopes = [(confidence(w, 1 + 1e-6) - confidence(w, 1 - 1e-6)) / 2e-6 for w in words]
        assert row == pytest.approx(slopes, abs=1e-6)
    assert all(saliencies[0])
    assert all(parameter.grad is None for _, _, parameter in model.named_parameters())
    assert [picture.columns for picture in runner.pictures(run)] == examples["words"]


def test_attention_pictures_are_labelled_distributions():
    ((decoder, run),) = alone(translator())
    pictures = runners.GreedyRunner("out", decoder).pictures(run)
    assert [picture.columns for picture in pictures] == EXAMPLES["words"]
    for picture in pictures:
        assert picture.values.sum(1).tolist() == pytest.approx([1] * len(picture.rows), abs=1e-5)
