from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.policies import build_policy
from controller.core.policy import BITS_KEPT, Homes
from controller.core.settings import Settings
from models.arrays import ARRAYS
from models.prior import WH, Draw, Prior
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.synthetic import demo_home

EVERY_WH = np.arange(-400_000, 400_001) * WH


def policy_for(rows, battery=BatterySpec(), **settings):  # noqa: B008
    return build_policy(Homes(Batteries.of([battery] * rows), Settings(**settings), keys=[7] * rows))


def entropy_bits(rows):
    shares = np.unique(rows, axis=0, return_counts=True)[1] / len(rows)
    return -shares @ np.log2(shares)


@pytest.mark.parametrize("prior", [Prior(0.3, 0.02, 0.1, 0.05, 0.5), Prior(0.0, 0.002, 0.3, 0.4, 0.01)])
def test_the_prior_is_a_distribution_over_whole_watt_hours(prior):
    assert prior.probability(EVERY_WH, ARRAYS).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("draw", [Draw(0.3, 0.02, 0, 1.5), Draw(0, 0.004, 0, 1), Draw(0.2, 0.5, 0.1902, 0.2107)])
def test_the_draw_states_its_own_frequencies_and_piles_nothing_on_a_limit(draw):
    readings = draw.reading((np.arange(100_000) + 0.5) / 100_000, ARRAYS)
    whole_wh, counts = np.unique(np.rint(readings / WH), return_counts=True)
    assert draw.probability(whole_wh * WH, ARRAYS) == pytest.approx(counts / 100_000, abs=2e-5)
    assert draw.lowest < readings.min() < readings.max() < draw.highest


@pytest.mark.parametrize(
    ("peak_kwh", "veil_strength", "lands", "least_bits"),
    [(0.03, 1, True, 0), (0.07, 1, True, 0.5), (0.03, 0, True, 0), (0.03, 1, False, 1.9)],
    ids=["within reach", "beyond the rating", "no draw", "the battery fails"],
)
def test_the_bound_is_at_least_the_exact_mutual_information(
    monkeypatch, situation, interval, peak_kwh, veil_strength, lands, least_bits
):
    """Two intervals of two load levels, and every pair of 40 chances. So small a home reads only a few values."""
    quantiles = (np.arange(40) + 0.5) / 40
    loads_kwh, chances = np.array(
        list(product(product([0.01, peak_kwh], repeat=2), product(quantiles, repeat=2)))
    ).transpose(1, 2, 0)
    schedule = SimpleNamespace(at=lambda slot: chances[slot[0] % 2])
    monkeypatch.setattr("controller.core.smooth.policy.chances", lambda *_: schedule)
    rows = loads_kwh.shape[1]
    policy = policy_for(rows, BatterySpec(0.1, 0.08, 0.08, 1.0), veil_strength=veil_strength)
    grid_kwh, stored_kwh = np.full(rows, 0.02), np.full(rows, 0.05)
    for slot in range(6):
        policy.observe(interval(slot, grid_kwh, grid_kwh, stored_kwh))

    bound_bits, readings = 0.0, []
    for slot, load_kwh in enumerate(loads_kwh, 6):
        aim_kwh = policy.decide(situation(slot, load_kwh, grid_kwh, stored_kwh))
        grid_kwh = aim_kwh if lands else load_kwh
        stored_kwh = stored_kwh + grid_kwh - load_kwh
        policy.observe(interval(slot, load_kwh, grid_kwh, stored_kwh))
        bound_bits += policy.leaked_bits()[-1].mean()
        readings.append(np.rint(grid_kwh / WH))

    loads, readings = loads_kwh.T, np.transpose(readings)
    exact_bits = entropy_bits(loads) + entropy_bits(readings) - entropy_bits(np.hstack([loads, readings]))
    assert least_bits <= exact_bits + 1e-9 <= bound_bits


@pytest.mark.parametrize("name", ["smooth", "mask"])
def test_the_prior_cannot_see_the_load_or_the_charge(interval, name):
    """A reading that was not drawn costs what the prior alone says, so two homes with one meter must agree."""
    rng, policy = np.random.default_rng(0), policy_for(2, policy=name)
    for slot in range(5 * 48):
        policy.observe(interval(slot, rng.normal([0.3, 0.1], [0.1, 2]), rng.uniform(0.2, 0.4), rng.uniform(0, 5, 2)))
        first, second = policy.leaked_bits()[-1]
        assert first == second > 0


def test_a_forced_reading_counts_for_far_more_than_a_drawn_one(situation, interval):
    policy, grid_kwh = policy_for(2), np.full(2, 0.3)
    for slot in range(100):
        grid_kwh = policy.decide(situation(slot, 0.3, grid_kwh))
        policy.observe(interval(slot, 0.3, grid_kwh + np.array([0, 1.5]) * (slot == 99)))
    drawn, forced = policy.leaked_bits()[-1]
    assert drawn < 1
    assert forced > 12


def test_a_gap_has_no_bits_and_a_rival_no_bound():
    home = demo_home(0, 3, 1800)
    home.load_kwh[50:60] = np.nan
    (ours,), (rival,) = (replay([home], Setup(Settings(name))) for name in ("smooth", "best-effort"))
    assert np.array_equal(np.isnan(ours.leaked_bits), np.isnan(home.load_kwh))
    assert score(ours, Setup()).bits_a_day == pytest.approx(48 * np.nanmean(ours.leaked_bits))
    assert score(rival, Setup()).bits_a_day is None


def test_a_long_replay_loses_no_bits_though_the_policy_keeps_only_the_latest(interval):
    home = demo_home(0, 2 * BITS_KEPT // 48 + 2, 1800)
    (trace,) = replay([home], Setup())
    assert np.isfinite(trace.leaked_bits).sum() == len(home.load_kwh)

    policy = policy_for(1)
    for slot in range(BITS_KEPT + 5):
        policy.observe(interval(slot, 0.3))
    assert [len(policy.leaked_bits()), len(policy.leaked_bits())] == [BITS_KEPT, 0]
