from collections import namedtuple

import pytest
import torch
from torch import nn

from monkeyrun.autodiff import GradientTape, IndexedSlices

pytestmark = pytest.mark.filterwarnings("error")


def constant(value):
    return torch.tensor(value, dtype=torch.float64)


def variable(value):
    return nn.Parameter(constant(value))


def test_variables_are_watched_and_grad_is_left_alone():
    w, x = variable(3.0), constant(2.0)
    with GradientTape() as tape:
        y = w * w * x
    dw, dx = tape.gradient(y, [w, x])
    assert (dw, dx, w.grad) == (12, None, None)
    assert not dw.requires_grad


def test_without_watch_accessed_variables_only_watched_ones_count():
    a, b = variable(3.0), variable(5.0)
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(a)
        y = a * b
    assert tape.gradient(y, (a, b)) == (5, None)


def test_watching_leaves_no_trace_even_after_an_exception():
    x = constant(3.0)
    with GradientTape() as tape:
        tape.watch(x)
        y = x**3
    assert not x.requires_grad
    assert tape.gradient(y, x) == 27
    with pytest.raises(ZeroDivisionError), GradientTape() as tape:
        tape.watch([x, x])
        raise ZeroDivisionError
    assert not x.requires_grad


def test_structures_are_kept():
    pair = namedtuple("pair", "first second")
    a, b, c = constant(1.0), constant(2.0), constant(3.0)
    sources = {"z": [a, (b,)], "p": pair(c, a)}
    with GradientTape() as tape:
        tape.watch(sources)
        y = a * b * c
    gradients = tape.gradient(y, sources)
    assert gradients == {"z": [6, (3,)], "p": pair(2, 6)}
    assert gradients["p"].first == 2


def test_sources_may_be_an_iterator():
    layer = nn.Linear(2, 1)
    with GradientTape() as tape:
        y = layer(torch.tensor([2.0, 5.0]))
    assert [g.tolist() for g in tape.gradient(y, layer.parameters())] == [[[2, 5]], [1]]


def test_watch_refuses_other_things_and_warns_of_integers():
    n = torch.tensor(2)
    with GradientTape() as tape:
        with pytest.raises(ValueError, match="only tensors"):
            tape.watch([constant(1.0), 2.0])
        with pytest.warns(UserWarning, match="int64"):
            tape.watch(n)
        y = n * 1.5
    with pytest.warns(UserWarning, match="int64"):
        assert tape.gradient(y, n) is None


def test_entering_an_active_tape_is_an_error():
    with GradientTape() as tape, pytest.raises(ValueError, match="already"), tape:
        pass


def test_entering_again_continues_the_record():
    x, tape = constant(2.0), GradientTape()
    with tape:
        tape.watch(x)
        y = x * x
    with tape:
        z = y * x
    assert tape.gradient(z, x) == 12


def test_operations_outside_the_block_are_not_recorded():
    w = variable(3.0)
    before = w * w
    with GradientTape(persistent=True) as tape:
        constant_only, mixed = before * 2, before * w
    after = mixed * 2
    assert tape.gradient(constant_only, w) is None
    assert tape.gradient(mixed, w) == 9
    assert tape.gradient(mixed, before) is None
    assert tape.gradient(after, w) is None
    assert torch.autograd.grad(after, w) == (54,)  # the graph itself is untouched


def test_a_computed_tensor_can_be_watched():
    w = variable(3.0)
    h = w * w
    with GradientTape() as tape:
        tape.watch(h)
        y = h * h * w
    assert tape.gradient(y, [h, w]) == [54, 81]


def test_intermediate_results_and_the_target_itself_are_sources():
    x = constant(3.0)
    with GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = x * x
        z = y * y
    assert tape.gradient(z, [x, y, z]) == [108, 18, 1]
    assert tape.gradient(x, x) == 1


def test_stop_recording_pauses_this_tape_only():
    w = variable(2.0)
    with GradientTape() as outer, GradientTape() as inner:
        with inner.stop_recording():
            square = w * w
        y = square * w
    assert inner.gradient(y, w) == 4
    assert outer.gradient(y, w) == 12


def test_a_pause_of_the_only_tape_builds_no_graph():
    w = variable(2.0)
    with GradientTape() as tape:
        with tape.stop_recording():
            square = w * w
        y = square * w
    assert not square.requires_grad
    assert tape.gradient(y, w) == 4


def test_a_tape_does_not_see_what_only_another_watches():
    x, w = constant(2.0), variable(5.0)
    with GradientTape() as outer:
        outer.watch(x)
        with GradientTape() as inner:
            y = x * w
        assert inner.gradient(y, [x, w]) == [None, 2]
    assert outer.gradient(y, x) == 5


def test_reset_forgets_operations_and_watches():
    w, x = variable(2.0), constant(5.0)
    with GradientTape() as tape:
        tape.watch(x)
        loss = w**3
        tape.reset()
        loss = loss + w * x
    assert tape.gradient(loss, [w, x]) == [5, None]


def test_pausing_and_resetting_outside_the_block():
    w, tape = variable(1.0), GradientTape()

    def pause():
        with tape.stop_recording():
            pass

    with pytest.raises(RuntimeError, match="never entered"):
        pause()
    with tape:
        y = w * 2
    for call in (pause, tape.reset):
        with pytest.raises(ValueError, match="not recording"):
            call()
    tape.gradient(y, w)
    with pytest.raises(RuntimeError, match="spent"):
        pause()


def test_targets_are_summed_with_their_weights():
    w = variable([1.0, 2.0])
    with GradientTape(persistent=True) as tape:
        a, b = w * w, (3 * w).sum()
    weights = constant([10.0, 100.0])
    assert tape.gradient([a, b], w).tolist() == [5, 7]
    assert tape.gradient([a, b], w, [weights, None]).tolist() == [23, 403]
    assert tape.gradient({"a": a, "b": b}, w, {"b": 2.0, "a": weights}).tolist() == [26, 406]
    assert tape.gradient([a, constant(1.0)], w).tolist() == [2, 4]
    with pytest.raises(ValueError, match="2 targets, but 1"):
        tape.gradient([a, b], w, [weights])


def test_unconnected_sources_and_bad_arguments():
    w, unused = variable(1.0), variable([1.0, 2.0])
    with GradientTape() as tape:
        y = w * 2
    with pytest.raises(ValueError, match="zero"):
        tape.gradient(y, w, unconnected_gradients="zeros")
    with pytest.raises(TypeError, match="NoneType"):
        tape.gradient(None, w)
    assert tape.gradient(y, unused, unconnected_gradients="zero").tolist() == [0, 0]
    with pytest.raises(RuntimeError, match="persistent=True"):
        tape.gradient(y, w)


def test_a_gradient_inside_the_block_stops_a_plain_tape():
    w = variable(3.0)
    with GradientTape() as tape:
        gradient = tape.gradient(w * w, w)
        with pytest.raises(ValueError, match="not recording"):
            tape.reset()
    assert gradient == 6
    assert not gradient.requires_grad


def test_a_persistent_tape_records_its_own_backward_pass_and_warns():
    w = variable(2.0)
    with GradientTape(persistent=True) as tape:
        y = w**3
        with pytest.warns(UserWarning, match="persistent"):
            first = tape.gradient(y, w)
    assert (first, tape.gradient(first, w)) == (12, 12)


def test_nested_tapes_give_higher_orders():
    x = constant(2.0)
    with GradientTape() as third:
        third.watch(x)
        with GradientTape() as second:
            second.watch(x)
            with GradientTape() as first:
                first.watch(x)
                y = x**4
            dy = first.gradient(y, x)
        d2y = second.gradient(dy, x)
    assert (dy, d2y, third.gradient(d2y, x)) == (32, 48, 48)
    assert not x.requires_grad


def test_a_tape_records_under_no_grad_but_not_in_inference_mode():
    w = variable(3.0)
    with torch.no_grad():
        with GradientTape() as tape:
            y = w * w
        assert not torch.is_grad_enabled()
        assert tape.gradient(y, w) == 6
    with torch.inference_mode(), pytest.raises(RuntimeError, match="inference"), GradientTape():
        pass


def test_gradients_can_be_changed_in_place():
    a, b = variable([1.0, 1.0]), variable([2.0, 2.0])
    weights = constant([3.0, 4.0])
    with GradientTape(persistent=True) as tape:
        y = a + b
        total = y.sum()
    for target, weight, expected in [(y, weights, [6, 8]), (total, None, [2, 2])]:
        doubled = [gradient.mul_(2) for gradient in tape.gradient(target, [a, b], weight)]
        assert [gradient.tolist() for gradient in doubled] == [expected, expected]
    assert weights.tolist() == [3, 4]


def test_a_sparse_gradient_comes_as_indexed_slices():
    table = nn.Embedding(5, 2, sparse=True)
    with GradientTape() as tape:
        y = table(torch.tensor([3, 1, 3]))
    gradient = tape.gradient(y, table.weight)
    assert isinstance(gradient, IndexedSlices)
    assert gradient.indices.tolist() == [3, 1, 3]
    assert gradient.to_dense().tolist() == [[0, 0], [1, 1], [0, 0], [2, 2], [0, 0]]
