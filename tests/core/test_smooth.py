import csv

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.experts.base import Curve, Experts
from controller.core.experts.scenarios import PastDays
from controller.core.policies import build_policy
from controller.core.policies.smooth import Smooth
from controller.core.policy import Homes, Interval, Situation
from controller.core.settings import Settings
from models.steering import Position, nearest_reading
from sim.recordings import Recording, read_recordings
from sim.replay.fleet import replay
from sim.replay.scores import geometric_mean, score
from sim.replay.setup import Setup
from sim.synthetic import demo_home

HOMES = Homes(Batteries.of([BatterySpec()]), Settings(), keys=[0])


def situation(slot, load_kwh, last_kwh=0.3, stored_kwh=2.5):
    return Situation(*(np.array([value]) for value in (slot * 1800.0, slot, load_kwh, last_kwh, stored_kwh, -9.0, 9.0)))


def interval(slot, load_kwh):
    return Interval(*(np.array([value]) for value in (slot * 1800.0, slot, load_kwh, 0.3, 2.5)))


class Fixed(Experts):
    def __init__(self, name, stiffness, centre):
        self.names, self._stiffness, self._centre = (name,), stiffness, centre

    def future(self, slot, at, outlook):
        return Curve(np.full_like(at.load, self._stiffness), self._centre(at))


def test_the_decision_minimises_the_weighted_cost(monkeypatch):
    def cost(kwh):
        return (kwh - 0.3) ** 2 + (2 * kwh**2 + 6 * (kwh - 1) ** 2) / 2

    best_kwh = (0.3 + 3 * 1) / (1 + 1 + 3)
    policy = Smooth(HOMES, [Fixed("a", 2, lambda at: 0 * at.load), Fixed("b", 6, lambda at: 0 * at.load + 1)])
    assert cost(policy.decide(situation(0, 0.3))) < 1.01 * cost(best_kwh)
    monkeypatch.setattr("controller.core.policies.smooth.ITERATIONS", 12)
    assert policy.decide(situation(0, 0.3)) == pytest.approx(best_kwh, abs=1e-3)


def test_weight_goes_to_the_expert_whose_decisions_are_smoother():
    policy = Smooth(HOMES, [Fixed("copies", 99, lambda at: at.load), Fixed("holds", 1, lambda at: 0 * at.load + 0.3)])
    for slot in range(48):
        policy.observe(interval(slot, 0.2 + 0.2 * (slot % 2)))
    assert policy.weights()["holds"] > 0.99


def test_past_days_charges_ahead_of_a_daily_peak():
    policy = Smooth(HOMES, [PastDays(1, 48)])
    for slot in range(3 * 48 + 34):
        policy.observe(interval(slot, 2.5 if slot % 48 in (36, 37) else 0.3))
    assert policy.decide(situation(3 * 48 + 34, 0.3)) > 0.4


def test_a_new_gateway_does_not_hold_the_meter_until_the_battery_is_empty():
    load_kwh = np.concatenate([np.full(12, 0.06), np.full(36, 0.2)])
    (trace,) = replay([Recording("a", 0, 1800, load_kwh)], Setup())
    assert trace.stored_kwh.min() > 1


def test_history_alone_rebuilds_the_policy():
    live, rebuilt = build_policy(HOMES), build_policy(HOMES)
    for slot, load_kwh in enumerate(demo_home(0, 3, 1800).load_kwh):
        live.decide(situation(slot, load_kwh * (1 + slot % 2)))
        live.observe(interval(slot, load_kwh))
        rebuilt.observe(interval(slot, load_kwh))
    assert live.decide(situation(144, 1.0)) == rebuilt.decide(situation(144, 1.0))


def test_the_networks_learn_on_the_battery_that_the_controller_has():
    load_kwh, stored_kwh, wanted_kwh = np.random.default_rng(0).uniform([-3, 0, -5], [3, 5, 5], (100, 3)).T
    lowest_kwh, highest_kwh = Batteries.of([BatterySpec(5, 2, 3, 0.81)]).reach_kwh(stored_kwh, load_kwh, 0.5)
    at = Position(load_kwh, 0, stored_kwh, 5, 1, 1.5, 0.9, 0.5)
    assert nearest_reading(wanted_kwh, at) == pytest.approx(np.clip(wanted_kwh, lowest_kwh, highest_kwh))


@pytest.mark.parametrize(("veil_strength", "most"), [(0, (0.58, 0.49)), (1, (0.61, 0.54))])
def test_the_benchmark_homes_are_far_smoother_than_under_the_papers_method(shared_data, veil_strength, most):
    homes = read_recordings([shared_data / "homes/benchmark.csv.gz"]).homes
    setup = Setup(Settings(veil_strength=veil_strength), warmup_days=98)
    with (shared_data / "homes/reference.csv").open() as file:
        paper = {(row["meter_id"], float(row["capacity_kwh"])): float(row["paper"]) for row in csv.DictReader(file)}
    batteries = [BatterySpec(2, 2, 2, 1)] * len(homes) + [BatterySpec(5, 2.5, 2.5, 1)] * len(homes)
    small, large = np.reshape(
        [
            score(trace, setup).roughness_after / paper[trace.meter_id, trace.battery.capacity_kwh]
            for trace in replay(homes * 2, setup, batteries=batteries)
        ],
        (2, -1),
    )
    assert geometric_mean(small) <= most[0]
    assert geometric_mean(large) <= most[1]
    assert max(*small, *large) <= 1.05
