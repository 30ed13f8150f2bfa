"""The decoy, and the hold under solar."""

from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.policies import build_policy
from controller.core.policies.decoy import Decoy
from controller.core.policies.decoy_size import DecoySize
from controller.core.policies.sun import SunAware
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.settings import Settings
from sim.audit.linker import link
from sim.audit.linking import views_of, week_to_week
from sim.audit.readings import Readings, metered
from sim.audit.reconstruction import reconstruction
from sim.audit.weeks import Days
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import demo_home, synthetic_home, with_solar

MONDAY = 2800 * 7 + 4
"""In days from 1970."""
LARGE = BatterySpec(13.5, 5, 5, 1.0)


def homes_with(keys, policy="mask", interval_s=3600):
    return Homes(Batteries.of([LARGE] * len(keys)), Settings(policy, interval_s), keys)


def decoy_days(key, first_day, days, interval_s=3600):
    decoy, per_day = Decoy(homes_with([key], interval_s=interval_s)), 86_400 // interval_s
    slots = np.arange(first_day * per_day, (first_day + days) * per_day)
    return np.array([decoy.at(slot[None])[0] for slot in slots])


def situation(slot, load_kwh, last_kwh, reach_kwh=5.0):
    floats = np.array([[slot * 3600.0], [load_kwh], [last_kwh], [6.0], [load_kwh - reach_kwh], [load_kwh + reach_kwh]])
    return Situation(floats[0], np.array([slot]), *floats[1:])


def interval(slot, load_kwh, grid_kwh):
    return Interval(np.array([slot * 3600.0]), np.array([slot]), *np.array([[load_kwh], [grid_kwh], [6.0]]))


class Creep(Policy):
    def decide(self, now):
        return now.last_grid_kwh + 0.01


def test_the_decoy_depends_on_the_key_and_the_time_alone():
    fortnight = decoy_days(1, MONDAY, 14)
    np.testing.assert_array_equal(decoy_days(1, MONDAY + 5, 4), fortnight[5 * 24 : 9 * 24])
    assert np.corrcoef(decoy_days(1, MONDAY, 14, interval_s=900)[::4], fortnight)[0, 1] > 0.9
    assert abs(fortnight.mean()) < 0.03 * fortnight.std()
    assert np.abs(decoy_days(2, MONDAY, 14) - fortnight).mean() > 0.3 * fortnight.std()


def test_one_weeks_decoy_says_nothing_of_the_next():
    weeks = decoy_days(1, MONDAY, 7 * 60).reshape(60, -1)
    assert abs(np.corrcoef(weeks[1:].ravel(), weeks[:-1].ravel())[0, 1]) < 0.15


def decoy_size_kwh(day_kwh):
    size = DecoySize(homes_with([1]))
    for slot, load_kwh in enumerate(np.tile(day_kwh, 21)):
        size.observe(interval(slot, load_kwh, load_kwh))
    return size.kwh.item()


def at_noon(kwh):
    return np.repeat([0, kwh / 4, 0], [10, 4, 10])


def test_the_decoys_size_shows_no_routine_that_the_battery_can_flatten():
    assert decoy_size_kwh(at_noon(8)) == pytest.approx(decoy_size_kwh(np.full(24, 8 / 24)), rel=0.03)


def test_a_routine_that_outgrows_the_battery_gets_a_larger_decoy():
    assert decoy_size_kwh(at_noon(50)) > 2 * decoy_size_kwh(np.full(24, 50 / 24))


def test_gaps_leave_the_decoys_size_alone():
    assert decoy_size_kwh(np.where(np.arange(24) % 2, np.nan, 1.0)) == pytest.approx(decoy_size_kwh(np.ones(24)))


def test_stored_history_rebuilds_mask_and_asking_changes_nothing():
    running, restarted = build_policy(homes_with([7])), build_policy(homes_with([7]))
    last_kwh = 0.3
    for slot, load_kwh in enumerate(demo_home(0, 3, 3600).load_kwh, MONDAY * 24):
        running.decide(situation(slot, 2 * load_kwh, last_kwh))
        (last_kwh,) = running.decide(situation(slot, load_kwh, last_kwh))
        for policy in (running, restarted):
            policy.observe(interval(slot, np.nan, np.nan) if slot % 17 == 0 else interval(slot, load_kwh, last_kwh))
    now = situation(slot + 1, 0.5, last_kwh)
    assert restarted.decide(now) == pytest.approx(running.decide(now), abs=1e-6)


def test_mask_unlinks_homes_that_smooth_does_not():
    homes = [replace(synthetic_home(seed, 21, 3600), start_s=MONDAY * 86_400) for seed in range(48)]
    linked = {}
    for policy in ("smooth", "mask"):
        kwh = metered(np.array([trace.grid_kwh for trace in replay(homes, Setup(Settings(policy), LARGE))]))
        chances = link(views_of(Days(kwh.reshape(48, 21, 24)[:, 7:], 0, 48)), week_to_week(2))
        linked[policy] = np.mean(chances[0].argmax(axis=1) == np.arange(48))
        assert kwh.min() >= 0
    assert linked["mask"] < linked["smooth"] - 0.2


def test_strength_buys_roughness():
    home = demo_home(0, 4, 3600)
    steps_kwh = [
        np.diff(next(replay([home], Setup(Settings("mask", decoy_strength=strength), LARGE))).grid_kwh[48:]).std()
        for strength in (0, 1, 3)
    ]
    assert steps_kwh == sorted(steps_kwh)
    assert steps_kwh[2] > 3 * steps_kwh[0]


@pytest.mark.parametrize(("lowest_load_kwh", "reach_kwh", "answer"), [(0, 5, 0.51), (-1, 5, 0.5), (-1, 0.1, 0.51)])
def test_only_a_home_that_exports_holds_its_reading_and_only_while_it_can(lowest_load_kwh, reach_kwh, answer):
    policy = SunAware(homes_with([1]), Creep())
    for slot in range(48):
        policy.observe(interval(slot, lowest_load_kwh + 2.0 * (slot % 2), 0.5))
    assert policy.decide(situation(48, 1.0, 0.5, reach_kwh)) == answer


def test_a_sunny_home_with_a_well_filled_battery_reads_zero():
    policy = SunAware(homes_with([1]), Creep())
    for slot in range(48):
        policy.observe(interval(slot, -1 + 2.0 * (slot % 2), 0.5))
    assert policy.decide(replace(situation(48, 1.0, 0.5), stored_kwh=np.array([10.0]))) == 0


def test_under_solar_the_default_leaks_less_than_self_consumption():
    home = with_solar(synthetic_home(3, 21, 1800), 8, seed=0)
    rebuilt = {}
    for policy in ("smooth", "self-consumption"):
        (trace,) = replay([home], Setup(Settings(policy, pass_through_kw=60), BatterySpec(10, 5, 5)))
        rebuilt[policy] = reconstruction(Readings.of(trace, home, warmup_days=3))[1].value
    assert rebuilt["smooth"] < rebuilt["self-consumption"]
