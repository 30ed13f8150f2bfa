"""What must hold for every policy, on any load."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.core.battery import BatterySpec
from controller.core.policies import POLICIES
from controller.core.settings import Settings
from controller.core.tariff import Tariff
from sim.recordings import Recording
from sim.replay.fleet import SMALLEST_BATCH, replay
from sim.replay.setup import Setup

NAMES = [name for name in POLICIES if not name.startswith("single:")] + ["single:psf"]
TARIFF = Tariff(((0, -0.02), (7 * 3600, 0.3)), feed_in=0.05)
few = settings(max_examples=3, deadline=None, derandomize=True)

batteries = st.builds(
    BatterySpec,
    capacity_kwh=st.floats(0.5, 15),
    charge_kw=st.floats(0.2, 6),
    discharge_kw=st.floats(0.2, 6),
    efficiency=st.floats(0.7, 1),
    reserve_kwh=st.sampled_from([0, 0.2]),
)


def rough_home(seed, step_s=3600, hours=54):
    """Spikes, exports, zeros and gaps, from an arbitrary time."""
    rng = np.random.default_rng(seed)
    rows = hours * 3600 // step_s
    power_kw = rng.choice([0, 0.2, 1, 12, -3, np.nan], rows, p=[0.1, 0.5, 0.2, 0.05, 0.1, 0.05]) * rng.uniform(
        1, 2, rows
    )
    start_s = 1_711_700_000 // step_s * step_s + step_s * int(rng.integers(20))  # the clocks go forward within it
    return Recording(f"home-{seed}", start_s, step_s, power_kw * step_s / 3600, "Europe/Dublin")


def setup_for(policy, battery=BatterySpec(), cost_weight=0.0):  # noqa: B008
    return Setup(Settings(policy=policy, tariff=TARIFF, cost_weight=cost_weight), battery, interval_minutes=60)


@pytest.mark.parametrize("policy", [*NAMES, "oracle"])
@few
@given(
    seed=st.integers(0, 999), battery=batteries, step_s=st.sampled_from([1200, 3600]), weight=st.sampled_from([0, 0.5])
)
def test_strict_requirements_hold_and_energy_balances(policy, seed, battery, step_s, weight):
    (trace,) = replay([rough_home(seed, step_s, hours=30)], setup_for(policy, battery, weight))
    flow_kwh, hours, slack = trace.rows.battery_kwh, step_s / 3600, 1e-9
    assert (flow_kwh <= battery.charge_kw * hours + slack).all()
    assert (-flow_kwh <= np.clip(np.nan_to_num(trace.rows.load_kwh), 0, battery.discharge_kw * hours) + slack).all()
    assert (flow_kwh[np.isnan(trace.rows.load_kwh)] == 0).all()

    stored_kwh = battery.start_kwh + np.cumsum(flow_kwh * battery.efficiency ** (np.sign(flow_kwh) / 2))
    assert battery.reserve_kwh - slack <= stored_kwh.min() <= stored_kwh.max() <= battery.capacity_kwh + slack
    assert trace.stored_kwh == pytest.approx(stored_kwh.reshape(len(trace.stored_kwh), -1)[:, -1])
    assert np.nansum(trace.grid_kwh) == pytest.approx(np.nansum(trace.rows.load_kwh) + flow_kwh.sum())


@pytest.mark.parametrize("policy", NAMES)
@pytest.mark.parametrize(("step_s", "cost_weight"), [(3600, 0.0), (1800, 0.5)])
def test_neither_the_future_nor_a_batch_mate_changes_a_decision(policy, step_s, cost_weight):
    home, setup = rough_home(1, step_s), setup_for(policy, cost_weight=cost_weight)
    cut = len(home.load_kwh) - 7
    other_future = replace(home, load_kwh=np.concatenate([home.load_kwh[:cut], np.full(3, 0.7)]))
    (alone,) = replay([home], setup)
    mates = [rough_home(2, step_s, hours=30), other_future, rough_home(3, step_s, hours=58)]
    batteries = [BatterySpec(1, 1, 1), setup.battery, BatterySpec(9, 4, 4, 1)]
    _, in_company, *_ = replay(mates * SMALLEST_BATCH, setup, batteries=batteries * SMALLEST_BATCH)
    # A lone home computes in Python's floats, whose logarithms differ from NumPy's in the last bit.
    assert alone.rows.battery_kwh[:cut] == pytest.approx(in_company.rows.battery_kwh[:cut], rel=0, abs=1e-12)
