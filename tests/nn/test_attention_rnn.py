import random

import pytest
import torch
from torch import nn

from monkeyrun.nn import FusedRNN
from monkeyrun.nn.attention import Memory, attend
from monkeyrun.nn.attention_rnn import attention_rnn, attention_step
from monkeyrun.nn.packing import Packing
from tests.nn.cases import MODES, assert_all_close, perturbed, scattered, with_gradients


def random_memory(batch, source, query_size, key_size=11, value_size=9):
    mask = (torch.rand(batch, source) < 0.7).float()
    mask[:1] = batch < 3
    shapes = [(batch, source, key_size), (batch, source, value_size), (key_size, query_size)]
    keys, values, query, score = (scattered(*s).mul_(0.4) for s in [*shapes, (key_size,)])
    for tensor in (keys, values, query, score):
        tensor.requires_grad_()
    return Memory(keys, values, mask, query, score)


def learned(memory):
    return [tensor for tensor in memory if tensor.requires_grad]


class Case:
    def __init__(self, seed, units=None, batch=None, **cell_options):
        rng = random.Random(seed)
        units, batch = units or rng.choice([2, 8, 21, 40]), batch or rng.choice([1, 3, 9, 15])
        self.packing = Packing(torch.tensor([rng.randint(0, 6) for _ in range(batch)]), "cpu")
        self.cell = perturbed(FusedRNN(7, units, MODES[2 + seed % 3], **cell_options))
        self.memories = [
            random_memory(batch, rng.choice([0, 1, 5, 18]), units, rng.choice([3, 20]))
            for _ in range(rng.choice([0, 1, 1, 2]))
        ]
        self.context_size = 9 * len(self.memories)
        feeding = nn.Linear(5 + self.context_size, 7, bias=rng.random() < 0.7)
        self.options = {
            "feeding": feeding if rng.random() < 0.6 else None,
            "conditional": None,
            "dropout": rng.choice([0, 0.3]),
            "drop_state": rng.random() < 0.5,
        }
        if self.memories and rng.random() < 0.5:
            second = FusedRNN(self.context_size, units, rng.choice(MODES[3:]))
            self.options["conditional"] = perturbed(second)
        width = 5 if self.options["feeding"] else 7
        self.inputs = scattered(self.packing.tokens, width).requires_grad_()
        self.state = scattered(batch, self.cell.state_size).requires_grad_()
        modules = [self.cell, *(m for m in self.options.values() if isinstance(m, nn.Module))]
        self.leaves = [self.inputs, self.state, *nn.ModuleList(modules).parameters()]
        self.leaves += [tensor for memory in self.memories for tensor in learned(memory)]

    def run(self):
        torch.manual_seed(3)
        arguments = self.inputs, self.packing, self.state, self.cell, self.memories
        return attention_rnn(*arguments, **self.options)

    def attend(self, query):
        contexts = [attend(memory, query[:, None])[0][:, 0] for memory in self.memories]
        return torch.cat([query[:, :0], *contexts], 1)

    def by_steps(self):
        state, contexts = self.state, torch.zeros(self.packing.batch, self.context_size)
        steps, options = [], dict(self.options)
        feeding = options.pop("feeding")
        for inputs in self.packing.unpack(self.inputs, 6).unbind(1):
            fed = feeding(torch.cat([inputs, contexts], 1)) if feeding else inputs
            output, contexts, state = attention_step(
                fed, state, self.attend, self.context_size, self.cell, **options
            )
            steps.append((output, contexts))
        return [self.packing.pack(torch.stack(part, 1)) for part in zip(*steps, strict=True)]


@pytest.mark.parametrize("seed", range(60))
def test_the_compiled_loop_matches_the_definition(kernels, seed):
    case = Case(seed)
    compiled = with_gradients(case.run(), case.leaves)
    for leaf in case.leaves:
        leaf.data = leaf.data.double()
    assert_all_close(compiled, with_gradients(case.run(), case.leaves))


@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "layer_norm": True, "zoneout": 0.2}])
@pytest.mark.parametrize("seed", range(15))
def test_the_loop_equals_single_steps(seed, options):
    case = Case(seed, units=8, **options)
    case.cell.eval()
    case.options["dropout"] = 0
    expected = with_gradients(case.by_steps(), case.leaves)
    assert_all_close(with_gradients(case.run(), case.leaves), expected, 1e-4)


@pytest.mark.parametrize("drop_state", [False, True])
@pytest.mark.parametrize("feeds", [False, True])
def test_the_loop_follows_the_equations_on_torch_nn_cells(feeds, drop_state):
    """The masks of the outputs and the contexts show in their zeros."""
    cell, memory = perturbed(FusedRNN(4, 6, "gru")), random_memory(1, 5, 6)
    second = perturbed(FusedRNN(9, 6, "gru")) if feeds else None
    inputs, h = torch.randn(5, 4), torch.randn(1, 6)
    options = {"feeding": None, "conditional": second, "dropout": 0.5, "drop_state": drop_state}
    results = attention_rnn(inputs, Packing(torch.tensor([5]), "cpu"), h, cell, [memory], **options)
    for x, output, context in zip(inputs, *results, strict=True):
        _, h = cell.to_torch()(x[None], h)
        scores = (memory.keys[0] + h @ memory.query_weight.T).tanh() @ memory.score_weight
        expected = scores.softmax(0) @ memory.values[0]
        h = second.to_torch()(expected[None], h)[1] if second else h
        dropped = 2 * h * (output != 0)
        assert_all_close([output, context], [dropped[0], 2 * expected * (context != 0)])
        h = dropped if drop_state else h
    assert all(0.2 < (result == 0).float().mean() < 0.8 for result in results)


@pytest.mark.parametrize("seed", range(8))
def test_second_derivatives_and_second_passes(seed):
    case = Case(seed, units=4, batch=3)

    def derivatives():
        results = [result.square() for result in case.run()]
        once = with_gradients(results, case.leaves, retain_graph=True)
        assert_all_close(with_gradients(results, case.leaves, retain_graph=True), once, 0)
        first = with_gradients(results, case.leaves, create_graph=True)
        return with_gradients([gradient for gradient in first if gradient.any()], case.leaves)

    compiled = derivatives()
    for leaf in case.leaves:
        leaf.data = leaf.data.double()
    assert_all_close(compiled, derivatives(), 1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_threads_give_the_same_results(kernels, threads, seed):
    case = Case(seed, units=48, batch=25)
    single = with_gradients(case.run(), case.leaves)
    threads(3)
    several = with_gradients(case.run(), case.leaves)
    assert_all_close(several, single)
    assert_all_close(with_gradients(case.run(), case.leaves), several, 0)


@pytest.mark.parametrize(
    ("batch", "count", "source"), [(4, 3, 21), (3, 1, 1), (3, 0, 2), (3, 2, 0)]
)
def test_attend_is_a_softmax_over_the_real_positions(kernels, batch, count, source):
    memory, queries = random_memory(batch, source, 5), scattered(batch, count, 5).requires_grad_()
    hidden = memory.keys[:, None] + (queries @ memory.query_weight.T)[:, :, None]
    powers = (hidden.tanh() @ memory.score_weight).exp() * memory.mask[:, None]
    weights = powers / powers.sum(2, keepdim=True).clamp(min=1e-9)
    leaves = [queries, *learned(memory)]
    expected = with_gradients([weights @ memory.values, weights], leaves)
    assert_all_close(with_gradients(attend(memory, queries), leaves), expected)


def test_keys_that_are_also_the_values_get_both_gradients_once():
    memory, queries = random_memory(2, 4, 5), torch.randn(2, 1, 5)
    results = attend(memory._replace(values=memory.keys), queries)
    expected = with_gradients(results, [memory.keys], retain_graph=True)
    assert_all_close(with_gradients(results, [memory.keys], create_graph=True), expected)


@pytest.mark.parametrize("field", Memory._fields)
def test_a_memory_of_the_wrong_shape_raises(field):
    memory = random_memory(3, 4, 5)
    with pytest.raises(ValueError, match=f"{field} has shape"):
        attend(memory._replace(**{field: getattr(memory, field)[1:]}), torch.zeros(3, 1, 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"feeding": nn.Linear(4, 3)}, r"feeding\.weight has shape"),
        ({"conditional": FusedRNN(8, 5, "gru")}, "must take 9 inputs"),
        ({"inputs": torch.zeros(4, 3)}, "inputs has shape"),
        ({"state": torch.zeros(2, 6)}, "state has shape"),
        ({"dropout": 1.0}, "below 1"),
    ],
)
def test_wrong_arguments_raise(change, message):
    arguments = {
        "inputs": torch.zeros(3, 3),
        "packing": Packing(torch.tensor([1, 2]), "cpu"),
        "state": torch.zeros(2, 5),
        "cell": FusedRNN(3, 5, "gru"),
        "memories": [random_memory(2, 4, 5)],
        "feeding": nn.Linear(12, 3),
        "conditional": None,
        "dropout": 0.0,
        "drop_state": True,
    }
    with pytest.raises(ValueError, match=message):
        attention_rnn(**arguments | change)
