import pytest
import torch
from torch import nn

from monkeyrun.dataset import Batch
from monkeyrun.encoders import RecurrentEncoder
from monkeyrun.graph import Context, Model, Part, Plan, Run, once_per_batch
from monkeyrun.graph.model import PartError
from monkeyrun.graph.part import PartSettings
from monkeyrun.model.gradient_blocking import StatefulView
from monkeyrun.model.stateful import Stateful
from tests.model import harness

BATCH = Batch.of({"x": [["a"]] * 64})


class Node(Stateful):
    output_size = 3

    def __init__(self, name, *inputs, size=3, **settings):
        super().__init__()
        self.name = name
        self.settings = PartSettings(**settings)
        self.inputs = list(inputs)
        self.linear = nn.Linear(3, size)
        self.dropout = nn.Dropout(0.5)
        self.calls = 0

    @once_per_batch
    def output(self, run):
        self.calls += 1
        start = torch.ones(len(run.batch), 3)
        return self.dropout(self.linear(sum((part.output(run) for part in self.inputs), start)))


def run_of(roots, context=Context.TRAIN, number=0, **options):
    return Run(Plan(Model(roots), roots, context, **options), BATCH, number)


def test_an_edge_is_no_submodule():
    part = Node("top", Node("a"))
    part.other = Node("b")
    assert [(key, other.name) for key, other in part.edges()] == [("inputs", "a"), ("other", "b")]
    assert [name for name, _ in part.named_parameters()] == ["linear.weight", "linear.bias"]


def test_a_blocked_part_builds_no_graph_and_has_no_dropout():
    encoder = Node("encoder")
    probe = Node("probe", StatefulView(encoder))
    run = run_of([probe])
    assert probe.output(run).requires_grad
    assert not encoder.output(run).requires_grad
    assert encoder.output(run).count_nonzero() == encoder.output(run).numel()
    assert list(run.plan.parameters) == ["probe.linear.weight", "probe.linear.bias"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_whoever_asks_first_the_shared_part_gets_its_gradient(order):
    encoder = Node("encoder")
    roots = [Node("probe", StatefulView(encoder)), Node("main", encoder)]
    run = run_of([roots[index] for index in order])
    with torch.no_grad():
        for index in order:
            roots[index].output(run)
    reaches = [
        torch.autograd.grad(root.output(run).sum(), encoder.linear.weight, allow_unused=True)[0]
        for root in roots
    ]
    assert [gradient is not None for gradient in reaches] == [False, True]
    assert encoder.calls == 1


def test_a_view_unblocks_at_its_step():
    top = Node("top", StatefulView(Node("encoder"), unblock_at_step=3))
    trained = ["encoder.linear.weight" in run_of([top], step=n).plan.parameters for n in range(4)]
    assert trained == [False, False, True, True]


def test_dropout_depends_on_the_name_and_the_batch_alone():
    def zeros(name, number):
        part = Node(name)
        run, before = run_of([part], number=number), torch.get_rng_state()
        found = (part.output(run) == 0).tolist()
        assert torch.equal(torch.get_rng_state(), before)
        return found

    assert zeros("a", 0) == zeros("a", 0)
    assert zeros("a", 0) not in (zeros("b", 0), zeros("a", 1))


def test_namesakes_share_parameters_but_not_masks():
    first, second = Node("twin"), Node("twin")
    run = run_of([first, second])
    assert first.linear.weight is second.linear.weight
    assert list(run.plan.model.tensors()) == ["twin.linear.weight", "twin.linear.bias"]
    assert not torch.equal(first.output(run), second.output(run))


def test_shared_parameters_must_have_one_shape():
    with pytest.raises(
        PartError, match=r"linear.weight has the shape \(4, 3\) here, and is \(3, 3\)"
    ):
        Model([Node("borrower", size=4, reuse=Node("owner"))])


def test_each_context_falls_back_on_the_next():
    class Plain(Part):
        @once_per_batch
        def value(self, run):
            return "plain"

    class Evaluating(Plain):
        def value_in_eval(self, run):
            return "eval of " + self.value(run)

    class Training(Evaluating):
        def value_in_train(self, run):
            return "train"

    parts = Plain(), Evaluating(), Training()
    assert [[part.value(run_of([part], context)) for context in Context] for part in parts] == [
        ["plain", "plain", "plain"],
        ["eval of plain", "eval of plain", "plain"],
        ["train", "eval of plain", "plain"],
    ]


def test_bf16_computes_in_bf16_except_where_a_part_says_not():
    class Exact(Node):
        float32_members = frozenset({"output"})

    for kind, is_rounded in ((Node, True), (Exact, False)):
        part = kind("part")
        output = part.output(
            Run(Plan(Model([part], precision="bf16"), [part], Context.EVAL), BATCH)
        )
        assert output.dtype == torch.float32
        assert torch.equal(output, output.bfloat16().float()) == is_rounded


def test_a_part_that_the_gradient_passes_but_does_not_update_has_no_dropout():
    inner = harness.named("inner", RecurrentEncoder(harness.frames(), [(3,)], dropout=0.5))
    outer = harness.named("outer", RecurrentEncoder(inner, [(3,)], dropout=0.5))
    run = harness.run_of(outer, Context.TRAIN, selects=lambda name: name.startswith("outer"))
    assert outer.training
    assert torch.equal(inner.output(run), inner.output(harness.run_of(inner)))
