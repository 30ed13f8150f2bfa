import csv
from dataclasses import replace

import numpy as np
import pytest

from controller.core.battery import Batteries, BatterySpec
from controller.core.framework.requirements import NonNegative, least_error
from controller.core.policies import build_policy
from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.simplex import minimise_line
from controller.core.smooth.policy import Smooth
from controller.core.tariff import Tariff
from models.arrays import ARRAYS
from models.networks import FLAT_RATE, GENERAL, shipped_networks
from models.prior import Setting
from sim.audit.surprise import surprise
from sim.audit.targets import protected
from sim.recordings import Recording, read_recordings
from sim.replay.engine import Run, simulate
from sim.replay.fleet import Fleet, replay
from sim.replay.scores import geometric_mean, score
from sim.replay.setup import Setup
from sim.replay.trace import trace_of
from sim.synthetic import demo_home, with_solar

HOMES = Homes(Batteries.of([BatterySpec()]), Settings(), keys=[0])
NIGHT_RATE = Tariff(((0, 0.12), (7 * 3600, 0.32)), feed_in=0.08)
ONE_PRICE = Tariff(((0, 0.32),), feed_in=0.08)
LARGE = BatterySpec(10, 5, 5)


def traces_of(homes, build, setup=Setup()):  # noqa: B008
    runs = [Run(home, setup.battery) for home in homes]
    return [trace_of(run, setup, each) for run, each in zip(runs, simulate(runs, setup, build=build), strict=True)]


def test_the_search_finds_what_a_grid_search_does_with_every_cost_in_play():
    searches = []

    def checked(objective, start, other, tolerance, xp):
        found = minimise_line(objective, start, other, tolerance, xp)
        grid = np.linspace(np.minimum(start, 0) - 3, np.maximum(start, 0) + 3, 601)
        best = grid[np.argmin([objective(row) for row in grid], axis=0), [0, 1]]
        searches.append(
            (
                objective(found) - objective(best),
                objective(start) - objective(best),
                abs(found.clip(grid[0], grid[-1]) - best) - tolerance,
            )
        )
        return found

    homes = [with_solar(demo_home(seed, 3, 3600), 4, seed) for seed in range(2)]
    setup = Setup(Settings(tariff=NIGHT_RATE, balance_every_days=1))
    traces_of(homes, lambda batch: Smooth(replace(batch, requirements=[least_error(0.2)]), search=checked), setup)
    found_worse_by, start_worse_by, off_kwh = np.transpose(searches, (1, 0, 2))
    assert off_kwh.max() < 0.02
    assert found_worse_by.max() < 0.01 * start_worse_by.max()


def test_weight_goes_to_the_expert_that_does_better_in_this_home():
    def copies_the_load(inputs):
        return np.tile([6.0, 0, 0, -6, -6], (len(inputs), 1))

    for bad, good in ((FLAT_RATE, GENERAL), (GENERAL, FLAT_RATE)):
        networks = shipped_networks() | {bad: copies_the_load}
        (trace,) = traces_of([demo_home(0, 5, 1800)], lambda batch, networks=networks: Smooth(batch, networks=networks))
        assert trace.weights[good][-1] == 1


def test_the_flat_rate_specialist_is_dropped_at_the_first_export(interval):
    policy = build_policy(HOMES)
    for slot in range(20):
        policy.observe(interval(slot, 0.3))
    assert policy.weights()[FLAT_RATE] > 0.9
    policy.observe(interval(20, -0.5))
    assert policy.weights()[FLAT_RATE] == 0


def test_a_new_gateway_does_not_hold_the_meter_until_the_battery_is_empty():
    load_kwh = np.concatenate([np.full(12, 0.06), np.full(36, 0.2)])
    (trace,) = replay([Recording("a", 0, 1800, load_kwh)], Setup())
    assert not trace.limits.any()
    assert np.abs(np.diff(trace.grid_kwh)).max() < 0.1


@pytest.mark.parametrize("name", ["smooth", "mask"])
def test_history_alone_rebuilds_the_policy_and_asking_again_reuses_the_draw(situation, interval, name):
    homes = replace(HOMES, settings=Settings(name))
    live, rebuilt, new = build_policy(homes), build_policy(homes), build_policy(homes)
    for slot, load_kwh in enumerate(demo_home(0, 3, 1800).load_kwh):
        first_kwh = live.decide(situation(slot, load_kwh))
        live.decide(situation(slot, 2 * load_kwh))
        assert live.decide(situation(slot, load_kwh)) == first_kwh
        for policy in (live, rebuilt):
            policy.observe(interval(slot, np.nan, np.nan) if slot % 17 == 0 else interval(slot, load_kwh, first_kwh))
    now = situation(144, 1.0)
    assert live.decide(now) == rebuilt.decide(now) != new.decide(now)


@pytest.mark.parametrize(("veil_strength", "differ"), [(1, True), (0, False)])
def test_the_key_matters_unless_bits_cost_nothing(veil_strength, differ):
    home, settings = demo_home(0, 2, 1800), Settings(veil_strength=veil_strength)
    first, second = (next(replay([home], Setup(settings, seed=seed))).grid_kwh for seed in (0, 1))
    assert (np.abs(first - second).max() > 1e-4) == differ


def test_a_cost_weight_of_zero_ignores_the_prices():
    home = demo_home(0, 2, 1800)
    priced, unpriced = (
        next(replay([home], Setup(Settings(tariff=each, cost_weight=0)))) for each in (NIGHT_RATE, None)
    )
    assert np.array_equal(priced.grid_kwh, unpriced.grid_kwh)


def test_rows_of_a_batch_may_have_their_own_prices():
    home, weights, strengths = demo_home(0, 3, 1800), np.array([0, 0.5]), np.array([0, 2.0])
    together = traces_of(
        [home] * 2, Smooth, Setup(Settings(tariff=NIGHT_RATE, cost_weight=weights, veil_strength=strengths))
    )
    for trace, weight, strength in zip(together, weights, strengths, strict=True):
        alone = Setup(Settings(tariff=NIGHT_RATE, cost_weight=weight, veil_strength=strength))
        assert trace.grid_kwh == pytest.approx(next(replay([home], alone)).grid_kwh, abs=1e-9)


def test_a_strict_requirement_holds_and_a_soft_one_pulls():
    def trace_with(*requirements):
        setup = Setup(battery=LARGE)
        return traces_of(
            [demo_home(0, 3, 1800)], lambda batch: Smooth(replace(batch, requirements=requirements)), setup
        )[0]

    free = trace_with()
    assert free.battery_kwh.max() > 0.15
    assert trace_with(NonNegative(lambda path: 0.1 - path.a)).battery_kwh.max() <= 0.1 + 1e-6
    assert np.abs(trace_with(least_error(50)).battery_kwh).mean() < 0.5 * np.abs(free.battery_kwh).mean()


def test_the_networks_learn_on_the_battery_that_the_controller_has():
    load_kwh, stored_kwh = np.random.default_rng(0).uniform([-3, 0], [3, 5], (100, 2)).T
    batteries, setting = Batteries.of([BatterySpec(5, 2, 3, 0.81)]), Setting(5, 1, 1.5, 0.9, 0.5, 0, 0)
    assert np.allclose(setting.reach(load_kwh, stored_kwh, ARRAYS), batteries.reach_kwh(stored_kwh, load_kwh, 0.5))
    assert setting.stored_change(load_kwh, ARRAYS) == pytest.approx(batteries.stored_change_kwh(load_kwh))


@pytest.mark.parametrize("name", ["smooth", "mask"])
@pytest.mark.parametrize(("tariff", "kwp", "rival"), [(NIGHT_RATE, 0, "price-led"), (ONE_PRICE, 5, "self-consumption")])
def test_by_default_the_owner_keeps_the_savings(name, tariff, kwp, rival):
    home = replace(demo_home(3, 21, 1800), start_s=90 * 86_400)
    home, bills = with_solar(home, kwp, seed=0) if kwp else home, {}
    for policy in ("none", rival, name):
        setup = Setup(Settings(policy, tariff=tariff), LARGE, warmup_days=7, idle_w=0)
        bills[policy] = score(next(replay([home], setup)), setup).yearly_bill
    assert bills["none"] - bills[name] > 0.9 * (bills["none"] - bills[rival])


def test_on_unseen_homes_the_default_shows_less_of_the_load_than_holding_the_reading(shared_data):
    homes, found = read_recordings([shared_data / "homes/swiss.csv.gz"]).homes[-24:], {}
    for policy in ("smooth", "best-effort"):
        setup = Setup(Settings(policy), BatterySpec(13.5, 5, 5), warmup_days=14)
        found[policy] = surprise(protected(homes, setup, Fleet())[0].homes, pool=12).measures[0].value
    assert found["smooth"] < found["best-effort"]


def test_without_the_veil_the_benchmark_homes_are_far_smoother_than_under_the_papers_method(shared_data):
    homes = read_recordings([shared_data / "homes/benchmark.csv.gz"]).homes
    setup = Setup(Settings(veil_strength=0), warmup_days=98)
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
    # Release 0.2.0 scored 0.562 and 0.471. Two training seeds differ by 1 to 3%.
    assert geometric_mean(small) <= 1.03 * 0.562
    assert geometric_mean(large) <= 1.03 * 0.471
    assert max(*small, *large) <= 1
