import numpy as np
import pytest

from models.arrays import FLOATS
from models.load_features import LoadFeatures


def outlook_after(loads, per_day, now=1.0):
    features = LoadFeatures(1, per_day, FLOATS)
    for slot, load in enumerate(loads):
        features.observe(slot, load)
    return features.outlook(len(loads), now)


@pytest.mark.parametrize("per_day", [48, 288])
def test_the_load_ahead_is_the_usual_days(per_day):
    half_hours = np.random.default_rng(0).exponential(1, 48)
    day = half_hours.repeat(per_day // 48)
    expected = outlook_after(np.tile(day, 4)[: -5 * per_day // 48], per_day).expected
    above_mean = (np.roll(half_hours, 4) - half_hours.mean()).cumsum() * per_day / 48
    assert expected.usual == pytest.approx(half_hours[-5])
    assert expected.most_drawn == pytest.approx(day.sum())
    assert (expected.above_mean_2h, expected.most_above_mean) == pytest.approx((above_mean[3], above_mean.max()))


def test_the_context_does_not_depend_on_the_size_of_the_home():
    """But for a trace of the size that is assumed in the first interval."""
    loads = np.random.default_rng(1).exponential(1, 500)
    assert outlook_after(10 * loads, 48, now=10.0).context == pytest.approx(outlook_after(loads, 48).context, abs=0.01)


def test_a_week_long_gap_changes_nothing():
    loads = np.random.default_rng(2).exponential(1, 200)
    with_gap = np.concatenate([loads[:96], np.full(7 * 48, np.nan), loads[96:]])
    assert np.array_equal(outlook_after(with_gap, 48).context, outlook_after(loads, 48).context)
