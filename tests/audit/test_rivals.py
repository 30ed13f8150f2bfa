"""NILL and stepping, against traces worked by hand."""

import numpy as np
import pytest

from controller.core.battery import BatterySpec
from controller.core.settings import Settings
from sim.recordings import Recording
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.synthetic import synthetic_home

VARIANTS = ["stepping:ls1", "stepping:ls2", "stepping:lc", "stepping:rc"]


def readings(policy, load_kwh, capacity_kwh, power_kw):
    home = Recording("home", 0, 3600, np.array(load_kwh, dtype=float))
    (trace,) = replay([home], Setup(Settings(policy), BatterySpec(capacity_kwh, power_kw, power_kw, 1.0)))
    return trace.grid_kwh


def test_nill_recovers_from_empty_at_its_rating_and_raises_its_level():
    # Stored after each hour: 2, 1, 0, then 1, 2, 3, 4 in low recovery. The level goes halfway from 1 to 2.
    grid_kwh = readings("nill", [1, 2, 2, 2, 2, 2, 2, 2], capacity_kwh=4, power_kw=3)
    assert grid_kwh == pytest.approx([1, 1, 1, 3, 3, 3, 3, 1.5])


def test_nill_undercuts_the_load_when_full_until_it_rises_by_five_amperes():
    grid_kwh = readings("nill", [2, 1, 1, 1, 2.1, 1.5], capacity_kwh=3.5, power_kw=3)
    level = (2 + (1 + 1 + 2.1) / 3) / 2
    assert grid_kwh == pytest.approx([2, 2, 0.885, 0.885, 0.885, level])


def test_lazy_stepping_holds_its_level_until_the_load_or_the_charge_forbids():
    # Stored after each hour: 1.6, 1.2, 0.4, 0.6 (the level 0 would drain it), 0.1, 0.7 (the load left the level).
    grid_kwh = readings("stepping", [0.4, 0.4, 0.8, 0.8, 1.5, 2.4], capacity_kwh=4, power_kw=1)
    assert grid_kwh == pytest.approx([0, 0, 0, 1, 1, 3])


def test_lazy_charging_turns_only_at_full_and_empty():
    assert readings("stepping:lc", [0.5] * 8, capacity_kwh=2, power_kw=1) == pytest.approx([1, 1, 0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize("policy", VARIANTS)
@pytest.mark.parametrize(("capacity_kwh", "step_kwh"), [(5.0, 1.0), (0.5, 0.45)])
def test_every_reading_is_a_step_next_to_the_load(policy, capacity_kwh, step_kwh):
    (trace,) = replay([synthetic_home(1, 4, 1800)], Setup(Settings(policy), BatterySpec(capacity_kwh, 2, 2, 0.81)))
    steps = trace.grid_kwh / step_kwh
    assert steps == pytest.approx(np.rint(steps), abs=1e-6)
    assert np.abs(trace.battery_kwh).max() < step_kwh + 1e-9


def test_random_charging_keeps_the_battery_about_half_full():
    """The chance to charge is the empty share, so near half full it is a fair coin, and half of the readings step."""
    (trace,) = replay(
        [Recording("home", 0, 3600, np.full(800, 0.5))], Setup(Settings("stepping:rc"), BatterySpec(8, 1, 1, 1))
    )
    assert trace.stored_kwh.mean() == pytest.approx(4, abs=0.4)
    assert np.mean(np.abs(np.diff(trace.grid_kwh)) > 0.5) > 0.4


@pytest.mark.parametrize("policy", ["nill", *VARIANTS])
def test_a_home_with_gaps_does_the_same_alone_and_in_a_batch(policy):
    homes = [synthetic_home(seed, 3, 1800) for seed in range(3)]
    homes[1].load_kwh[[0, 30, 31, 32]] = np.nan
    (alone,) = replay(homes[1:2], Setup(Settings(policy)))
    _, together, _ = replay(homes, Setup(Settings(policy)))
    np.testing.assert_array_equal(alone.battery_kwh, together.battery_kwh)
    assert np.isfinite(alone.stored_kwh).all()
    assert alone.battery_kwh[40:].any()
