from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.policies import build_policy
from controller.core.policy import Homes, Interval, Situation
from controller.core.settings import Settings
from controller.core.veil import COASTING, Veil
from sim.audit.readings import Readings
from sim.audit.reconstruction import reconstruction
from sim.replay.fleet import replay
from sim.replay.scores import geometric_mean, score
from sim.replay.setup import Setup
from sim.synthetic import demo_home, synthetic_home

HOMES = Homes(Batteries.of([BatterySpec()]), Settings(), keys=[0])
LAST_KWH, LAST_STEP_KWH = 0.5, 0.02
COASTING_KWH = LAST_KWH + COASTING * LAST_STEP_KWH


def situation(load_kwh, slot=0):
    return Situation(*(np.array([value]) for value in (slot * 1800.0, slot, load_kwh, LAST_KWH, 2.5, 0.0, 9.0)))


def interval(load_kwh, grid_kwh, slot=0):
    return Interval(*(np.array([value]) for value in (slot * 1800.0, slot, load_kwh, grid_kwh, 2.5)))


def settled(strength=1.0):
    veil = Veil(HOMES, strength)
    for load_kwh, grid_kwh in [(0.1, LAST_KWH - LAST_STEP_KWH), (0.9, LAST_KWH)] * 48:
        veil.observe(interval(load_kwh, grid_kwh), np.array([LAST_STEP_KWH]))
    return veil


def shown(veil, best_kwh, now):
    return veil.over(np.array([best_kwh]), now).item()


def test_peaks_of_different_sizes_give_the_same_reading():
    veil = settled()
    assert shown(veil, 0.53, situation(1.5)) == shown(veil, 0.55, situation(2.5)) == pytest.approx(COASTING_KWH)


def test_the_reading_catches_up_once_the_peak_is_over():
    assert shown(settled(), 0.55, situation(0.4)) == 0.55


def test_a_peak_that_would_empty_the_battery_is_answered_at_once():
    assert shown(settled(), 1.0, situation(2.5)) == 1.0


def test_coasting_stays_within_the_batterys_reach():
    assert shown(settled(), 0.55, replace(situation(2.5), lowest_kwh=np.array([0.54]))) == 0.54


@pytest.mark.parametrize("veil", [settled(strength=0), Veil(HOMES, 1)], ids=["off", "new"])
def test_without_strength_or_history_the_best_reading_shows(veil):
    assert shown(veil, 0.53, situation(1.5)) == 0.53


def test_after_a_gap_the_reading_coasts_level_and_the_band_is_kept():
    veil = settled()
    veil.observe(interval(np.nan, np.nan), np.array([np.nan]))
    assert shown(veil, 0.53, situation(2.5)) == LAST_KWH
    assert shown(veil, 1.0, situation(2.5)) == 1.0


def test_days_without_the_battery_do_not_widen_the_band():
    protected, exposed = build_policy(HOMES), build_policy(HOMES)
    loads_kwh = demo_home(0, 3, 1800).load_kwh
    for slot, load_kwh in enumerate(loads_kwh):
        protected.observe(interval(load_kwh, LAST_KWH, slot))
        exposed.observe(interval(load_kwh, load_kwh if slot < len(loads_kwh) - 2 else LAST_KWH, slot))
    for load_kwh in np.linspace(0, 3, 7):
        assert exposed.decide(situation(load_kwh, slot + 1)) == protected.decide(situation(load_kwh, slot + 1))


def test_the_veil_hides_much_of_the_load_for_little_roughness():
    homes, rebuilt, roughness = [synthetic_home(seed, 28, 1800) for seed in range(6)], [], []
    for strength in (0, 1, 2):
        setup = Setup(Settings(veil_strength=strength), warmup_days=7)
        traces = list(replay(homes, setup))
        readings = [Readings.of(trace, home, setup.warmup_days) for trace, home in zip(traces, homes, strict=True)]
        rebuilt.append(np.mean([reconstruction(each)[0].value for each in readings]))
        roughness.append(geometric_mean([score(trace, setup).roughness_after for trace in traces]))
    assert rebuilt[2] < rebuilt[1] < rebuilt[0] - 0.05
    assert roughness[1] < 1.15 * roughness[0]
