import numpy as np
import pytest

from controller.core.baselines import mdp
from controller.core.battery import Batteries, BatterySpec
from sim.recordings import Recording
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.synthetic import synthetic_home

BATTERY = BatterySpec(capacity_kwh=2, charge_kw=2, discharge_kw=2)
SETUP = Setup(battery=BATTERY, warmup_days=7)


def test_policy_is_optimal_by_value_iteration_written_out_plainly(monkeypatch):
    for name, levels in (("LOAD_LEVELS", 3), ("READING_LEVELS", 4), ("CHARGE_LEVELS", 3)):
        monkeypatch.setattr(mdp, name, levels)
    process = mdp.build_process(synthetic_home(1, 7, 1800).load_kwh, Batteries.of([BATTERY]), 0.5)
    costs = np.zeros((3, 4, 3, 4))
    for _ in range(150):
        values = costs.min(axis=-1)
        for load, last, charge, action in np.ndindex(costs.shape):
            reading_kwh = process.outcome_kwh[load, action, charge]
            by_charge = process.chain[load] @ values[:, np.abs(process.readings_kwh - reading_kwh).argmin()]
            future = np.interp(process.outcome_charge[load, action, charge], range(3), by_charge)
            costs[load, last, charge, action] = (reading_kwh - process.readings_kwh[last]) ** 2 + 0.9 * future
    chosen = np.take_along_axis(costs, mdp.policy_iteration(process)[..., np.newaxis], axis=-1)[..., 0]
    np.testing.assert_allclose(chosen, costs.min(axis=-1), atol=1e-5)


def test_is_smoother_than_best_effort_and_independent_of_its_batch():
    homes = [synthetic_home(seed, 15, 1800) for seed in (1, 2)]
    homes[1].load_kwh[100:160] = np.nan
    traces = list(replay(homes, SETUP.with_policy("mdp")))
    (alone,) = replay(homes[1:], SETUP.with_policy("mdp"))
    np.testing.assert_array_equal(alone.battery_kwh, traces[1].battery_kwh)
    for ours, plain in zip(traces, replay(homes, SETUP.with_policy("best-effort")), strict=True):
        assert score(ours, SETUP).roughness_after < 0.9 * score(plain, SETUP).roughness_after


@pytest.mark.parametrize("kwh", [0.0, 0.3, -0.5])
def test_leaves_a_constant_load_alone(kwh):
    (trace,) = replay([Recording("flat", 0, 1800, np.full(150, kwh))], SETUP.with_policy("mdp"))
    np.testing.assert_allclose(trace.battery_kwh, 0, atol=1e-9)
