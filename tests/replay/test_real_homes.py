"""Tariffs, cars, solar and battery health, through the whole controller."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linprog

from controller.core.battery import BatterySpec
from controller.core.settings import Settings, Site
from controller.core.tariff import PriceSeries, Tariff
from sim.recordings import Recording
from sim.replay.fleet import replay
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.synthetic import demo_home, with_car, with_solar

HOME = demo_home(0, 14, 1800)
NIGHT_RATE = Tariff(((0, 0.12), (7 * 3600, 0.32)))


def run(home, battery=BatterySpec(), **settings):  # noqa: B008
    setup = Setup(
        Settings(**settings), battery, warmup_days=min(3, len(home.load_kwh) * home.step_s // 172_800), idle_w=0
    )
    (trace,) = replay([home], setup)
    return trace, score(trace, setup)


def test_price_led_pays_what_a_linear_programme_does():
    rng = np.random.default_rng(0)
    load_kwh, prices = np.tile(rng.exponential(0.6, 24), 8), np.tile(rng.uniform(0.02, 0.4, 24), 9)
    tariff = Tariff(series=PriceSeries(3600.0 * np.arange(len(prices)), prices))
    trace, _ = run(Recording("a", 0, 3600, load_kwh), BatterySpec(4, 2, 2, 0.81), policy="price-led", tariff=tariff)

    day, so_far = slice(-48, -24), np.tril(np.ones((24, 24)))
    gain, before_kwh = np.hstack([0.9 * so_far, -so_far / 0.9]), trace.stored_kwh[-49]
    best = linprog(
        np.concatenate([prices[:24], -prices[:24]]),
        A_ub=np.vstack([gain, -gain]),
        b_ub=np.repeat([4 - before_kwh, before_kwh], 24),
        A_eq=gain[-1:],
        b_eq=[trace.stored_kwh[-25] - before_kwh],
        bounds=[(0, 2)] * 24 + [(0, min(kwh, 2)) for kwh in load_kwh[:24]],
    )
    assert trace.battery_kwh[day] @ prices[:24] == pytest.approx(best.fun, rel=0.01)


def test_the_cost_weight_trades_smoothness_for_money():
    scores = [run(HOME, tariff=NIGHT_RATE, cost_weight=weight)[1] for weight in (0, 0.25, 0.75)]
    assert scores[0].yearly_bill > scores[1].yearly_bill > scores[2].yearly_bill
    assert scores[0].roughness_after < scores[1].roughness_after < scores[2].roughness_after


def test_a_metered_car_changes_nothing_that_the_battery_does():
    assert run(with_car(HOME, 11, seed=0))[0].battery_kwh == pytest.approx(run(HOME)[0].battery_kwh, abs=0.02)


def test_an_unmetered_car_passes_through_and_a_shower_is_hidden():
    power_kw = np.full(12 * 60, 0.4)
    power_kw[122:128] += 10
    power_kw[360:540] += 11
    power_kw[450:460] += 2
    trace, _ = run(Recording("a", 0, 60, power_kw / 60), BatterySpec(10, 5, 5), policy="best-effort")
    assert trace.grid_kwh[4] == pytest.approx(0.2 + (10.4 - 5) * 0.1, abs=0.35)
    assert trace.battery_kwh[4] < -0.5
    assert np.ptp(trace.rows.grid_kwh[430:530]) < 0.01
    assert trace.stored_kwh.min() > 2.5


def with_nightly_car(home, kw, start_h, hours):
    edges_h = np.arange(len(home.load_kwh) + 1) * home.step_s / 3600
    charged_h = edges_h // 24 * hours + np.clip(edges_h % 24 - start_h, 0, hours)
    return replace(home, meter_id=f"{kw}/{start_h}", load_kwh=home.load_kwh + kw * np.diff(charged_h))


@pytest.mark.parametrize(("step_s", "days"), [(60, 2), (1800, 21)])
def test_a_car_is_recognised_by_default_and_from_the_start(step_s, days):
    home = demo_home(0, days, step_s)
    cars = [(7.4, 1, 1.5), (7.4, 1.2, 3), (7.4, 0, 4), (11, 0, 9), (11, 2.25, 2), (22, 1, 1)]
    homes = [home, *(with_nightly_car(home, *car) for car in cars)]
    traces = replay(homes, Setup(battery=BatterySpec(10, 5, 5)))
    alone_kwh, *with_cars_kwh = (-np.minimum(trace.rows.battery_kwh, 0).sum() for trace in traces)
    assert max(with_cars_kwh) < 1.5 * alone_kwh


def test_a_home_with_a_car_still_hides_its_water_heater():
    load_kwh = np.full(6 * 48, 0.15)
    load_kwh[40:44] += 5.5
    load_kwh[200] += 2.5
    trace, _ = run(Recording("a", 0, 1800, load_kwh), BatterySpec(10, 5, 5))
    assert trace.grid_kwh[41] > 5
    assert trace.grid_kwh[200] < 0.6


def test_surplus_beyond_the_export_limit_goes_into_the_battery():
    home, site = with_solar(HOME, 8, seed=0), Site(export_limit_kw=2)
    smooth, usual, none = (run(home, site=site, policy=name) for name in ("smooth", "self-consumption", "none"))
    assert smooth[0].grid_kwh.min() >= -1 - 1e-9
    assert smooth[1].curtailed_kwh <= usual[1].curtailed_kwh + 0.02 * home.channels_kwh["solar"].sum()
    assert usual[1].curtailed_kwh < none[1].curtailed_kwh


def test_cells_get_one_slow_full_charge_in_each_cycle():
    home = replace(demo_home(0, 28, 3600), start_s=0)
    trace, _ = run(home, BatterySpec(5, headroom_kwh=0.5), balance_every_days=14)
    for cycle in trace.stored_kwh.reshape(2, -1):
        full = cycle.argmax()
        assert 5.47 <= cycle[full] <= 5.5 + 1e-9
        assert np.diff(cycle[full - 12 : full + 1]).max() < 1
        assert np.abs(np.flatnonzero(cycle > 5 + 1e-9) - full).max() < 24


def test_the_battery_rests_at_half_charge_until_someone_returns():
    load_kwh = HOME.load_kwh.copy()
    load_kwh[2 * 48 : 10 * 48] = np.resize([0.02, 0.06], 8 * 48)
    trace, _ = run(replace(HOME, load_kwh=load_kwh), tariff=NIGHT_RATE, cost_weight=1, rest_when_away=True)
    assert trace.stored_kwh[7 * 48 : 10 * 48] == pytest.approx(2.5, abs=0.15)
    assert np.ptp(trace.stored_kwh[11 * 48 :]) > 3


def test_deciding_within_the_interval_nearly_matches_knowing_its_load():
    fine = demo_home(0, 2, 60)
    coarse = replace(fine, step_s=1800, load_kwh=fine.load_kwh.reshape(-1, 30).sum(axis=1))
    tracked, ideal = run(fine, veil_strength=0)[1], run(coarse, veil_strength=0)[1]
    assert tracked.roughness_ratio < ideal.roughness_ratio + 0.03
    assert tracked.row_roughness_ratio < 0.3
