from itertools import pairwise

import numpy as np
from scipy.stats import ttest_1samp

from controller.core.battery import Batteries, BatterySpec
from controller.core.policies import build_policy
from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.smooth.decoy import Decoy
from sim.audit.linking import feature_sets_of
from sim.audit.plda import WeekSplit, link
from sim.audit.readings import metered
from sim.audit.weeks import Days
from sim.recordings import read_recordings
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import demo_home

MONDAY = 2800 * 7 + 4
"""In days from 1970."""
LARGE = BatterySpec(13.5, 5, 5, 1.0)


def homes_with(keys, policy="mask", interval_s=3600):
    return Homes(Batteries.of([LARGE] * len(keys)), Settings(policy, interval_s), keys)


def decoy_days(key, first_day, days, interval_s=3600):
    decoy, per_day = Decoy(homes_with([key], interval_s=interval_s)), 86_400 // interval_s
    slots = np.arange(first_day * per_day, (first_day + days) * per_day)
    return np.array([decoy.routine(slot[None]).item() for slot in slots])


def test_the_decoy_depends_on_the_key_and_the_time_alone():
    fortnight = decoy_days(1, MONDAY, 14)
    np.testing.assert_array_equal(decoy_days(1, MONDAY + 5, 4), fortnight[5 * 24 : 9 * 24])
    assert np.corrcoef(decoy_days(1, MONDAY, 14, interval_s=900)[::4], fortnight)[0, 1] > 0.9
    assert abs(fortnight.mean()) < 0.03 * fortnight.std()
    assert np.abs(decoy_days(2, MONDAY, 14) - fortnight).mean() > 0.3 * fortnight.std()


def test_one_weeks_decoy_says_nothing_of_the_next():
    weeks = decoy_days(1, MONDAY, 7 * 60).reshape(60, -1)
    correlations = [np.corrcoef(*pair)[0, 1] for pair in pairwise(weeks)]
    assert ttest_1samp(correlations, 0).pvalue > 0.01


def test_mask_keeps_real_weeks_that_lie_apart_from_being_linked(shared_data):
    """Weeks are cut on Monday. The aim is 15% in a pool of 180, where nine in ten are linked without a battery."""
    homes = read_recordings([shared_data / "homes/swiss.csv.gz"]).homes
    kwh = metered(np.array([trace.grid_kwh for trace in replay(homes, Setup(Settings("mask"), LARGE))]))
    assert kwh.min() >= 0
    days = Days(kwh.reshape(len(homes), -1, 48)[:, 14:], 0, 180).hourly()
    chances = link(
        feature_sets_of(days), [WeekSplit(slice(week, week + 1), slice(week + 2, week + 3)) for week in range(3)]
    )
    assert np.mean(chances.argmax(axis=2) == np.arange(180)) <= 0.15


def test_strength_buys_roughness():
    home = demo_home(0, 4, 3600)
    steps_kwh = [
        np.diff(next(replay([home], Setup(Settings("mask", decoy_strength=strength), LARGE))).grid_kwh[48:]).std()
        for strength in (0, 1, 3)
    ]
    assert steps_kwh == sorted(steps_kwh)
    assert steps_kwh[2] > 3 * steps_kwh[0]


def test_a_decoy_larger_than_the_load_is_not_taken_for_solar(monkeypatch, interval):
    """The reading less the decoy is then often negative, though the meter never runs backwards."""
    savings, size_kwh = [], Decoy._size_kwh
    monkeypatch.setattr(Decoy, "_size_kwh", lambda *args: savings.append(args[-1]) or size_kwh(*args))
    policy = build_policy(homes_with([1, 2], interval_s=1800))
    for slot in range(7 * 48):
        grid_kwh = np.array([3.0, -1.0 if 20 <= slot % 48 < 28 else 3.0])
        policy.observe(interval(slot, grid_kwh, grid_kwh))
    without_solar, with_solar = np.transpose(savings[48:])
    assert not without_solar.any()
    assert with_solar.all()
