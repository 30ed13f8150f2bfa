import numpy as np
import pytest

from models.habits import Habits


def outlook_after(loads, per_day, now=1.0):
    habits = Habits(1, per_day)
    for slot, load in enumerate(loads):
        habits.observe(np.array([slot]), np.array([load]))
    return habits.outlook(np.array([len(loads)]), np.array([now]))


@pytest.mark.parametrize("per_day", [24, 48, 288])
def test_the_load_ahead_is_the_usual_days(per_day):
    day = np.random.default_rng(0).exponential(1, per_day)
    outlook = outlook_after(np.tile(day, 3)[:-5], per_day)
    coming = np.roll(day, 4).cumsum()
    assert outlook.usual_kwh == pytest.approx(day[-5])
    assert outlook.ahead_kwh[0] == pytest.approx(coming[outlook.ahead_intervals[0].astype(int) - 1])


def test_the_context_does_not_depend_on_the_size_of_the_home():
    loads = np.random.default_rng(1).exponential(1, 500)
    assert outlook_after(10 * loads, 48, now=10.0).context == pytest.approx(outlook_after(loads, 48).context)


def test_a_week_long_gap_changes_nothing():
    loads = np.random.default_rng(2).exponential(1, 200)
    with_gap = np.concatenate([loads[:100], np.full(7 * 48, np.nan), loads[100:]])
    assert np.array_equal(outlook_after(with_gap, 48).context, outlook_after(loads, 48).context)
