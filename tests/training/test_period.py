import pytest

from monkeyrun.training.period import Period


@pytest.mark.parametrize(
    ("length", "due"), [(3, [3, 6]), ("1m30s", [2, 4, 6]), ("1h", []), ("epoch", [5])]
)
def test_when_it_is_due(length, due):
    period, found = Period(length), []
    for batch in range(1, 8):
        period.batch_ended(batch, seconds=50 * batch)
        if batch == 5:
            period.epoch_ended()
        if period.is_due:
            found.append(batch)
            period.restart(50 * batch)
    assert found == due
