"""Sites that are sound but awkward, each on a battery that takes a power and on one that takes a grid target."""

import logging
import math
import random
from bisect import bisect
from contextlib import closing
from itertools import accumulate

import numpy as np
import pytest

from controller.core.baselines.rules import BestEffort
from controller.field.status_report import summary
from controller.service.faults import SECOND_METER_DOUBTED, Cause
from controller.service.status import Exposure, Protection
from controller.service.store import Row, Store, read_history
from controller.status.views import public_view
from sim.loop.bench import MONDAY_S
from sim.loop.protection_check import ProtectionChecker
from sim.plant import Fault

POWER, GRID_TARGET = "kostal-plenticore", "victron-ess"
on_both_kinds = pytest.mark.parametrize("battery", [POWER, GRID_TARGET])
on_both_meters = pytest.mark.parametrize("meter", ["eastron-sdm630", "dsmr-4"])
"""They update every second, and every ten."""
SHIPPED = {"privacy": {}}


def ripple_w(at_s):
    """No real home is perfectly steady."""
    return 2 * math.sin(at_s // 1)


def home(*loads, base_w=400):
    """Each load is its watts, start and end."""
    return lambda at_s: base_w + ripple_w(at_s) + sum(watts for watts, start, end in loads if start <= at_s < end)


def restless(seed, hold_s, low_w=200, high_w=3000):
    rng = random.Random(seed)
    changes_s = list(accumulate(rng.uniform(*hold_s) for _ in range(400)))
    loads_w = [rng.uniform(low_w, high_w) for _ in range(401)]
    return lambda at_s: loads_w[bisect(changes_s, at_s)] + ripple_w(at_s)


def protections(moments):
    return {moment.status.protection for moment in moments}


def exposures(moments):
    return {moment.status.exposure for moment in moments}


@on_both_kinds
@on_both_meters
@pytest.mark.parametrize("period_s", [4, 4.5, 6, 7.3, 9, 10, 14, 20])
def test_a_hob_is_not_answered_in_antiphase(site, battery, meter, period_s):
    bench = site(home(), battery=battery, meter=meter, tables=SHIPPED)
    bench.plant.inject(Fault.HOB, after_s=20, amount=period_s)
    with bench.start() as loop:
        moments = bench.run(loop, 180).between(80)
    assert np.std(moments.of("grid_w")) <= 1.05 * np.std(moments.of("load_w"))
    assert np.ptp(moments.of("export_kwh")) < 0.02 * np.ptp(moments.of("load_kwh"))
    assert moments.causes == set()
    assert Protection.FULL not in protections(moments)
    assert meter == "dsmr-4" or exposures(moments) == {Exposure.PULSING_LOAD}


@on_both_kinds
@pytest.mark.parametrize(("age_s", "from_s"), [(4, 0), (7, 0), (10, 0), (6, 20), (10, 20)])
def test_old_meter_values_settle_within_a_minute_uncommissioned(site, battery, age_s, from_s):
    bench = site(home((1500, 40, math.inf)), battery=battery)
    bench.plant.inject(Fault.OLD_READINGS, after_s=from_s, amount=age_s)
    with bench.start() as loop:
        moments = bench.run(loop, 130)
    assert moments.causes == set()
    assert moments.between(100).of("grid_w") == pytest.approx([400] * 30, abs=40)
    if not from_s:
        assert moments[-1].status.dead_time_s == pytest.approx(3 + age_s, abs=1)


@on_both_kinds
@pytest.mark.parametrize(("cap_w", "from_s"), [(100, 0), (100, 20), (600, 20), (1200, 20)])
def test_a_battery_that_gives_a_part_is_partly_protected_and_says_why(site, battery, cap_w, from_s):
    bench = site(home((1800, 50, math.inf)), battery=battery)
    bench.plant.inject(Fault.POWER_CAP, after_s=from_s, amount=cap_w)
    with bench.start() as loop:
        moments = bench.run(loop, 115)
    assert moments.causes == set()
    assert Protection.FULL not in protections(moments.between(63))
    assert (moments[-1].status.protection, moments[-1].status.exposure) == (Protection.PARTIAL, Exposure.CAPPED)


@on_both_kinds
def test_a_cap_that_is_lifted_is_noticed(site, battery):
    bench = site(home((1800, 20, math.inf)), battery=battery)
    bench.plant.inject(Fault.POWER_CAP, 60, after_s=10)
    with bench.start() as loop:
        last = bench.run(loop, 130)[-1]
    assert (last.status.protection, last.plant.battery_w < -1500) == (Protection.FULL, True)


@on_both_kinds
@pytest.mark.parametrize("fault", [Fault.IGNORES_COMMANDS, Fault.REVERSED_METER])
def test_no_retry_during_a_known_fault_says_protected(site, battery, fault):
    bench = site(home((1500, 20, math.inf)), battery=battery)
    bench.plant.inject(fault)
    with bench.start() as loop:
        moments = bench.run(loop, 220)
    assert any(moment.status.fault and moment.status.mode == "steering" for moment in moments)
    assert protections(moments) == {Protection.NONE}
    assert len(moments[-1].status.events) == 1


@on_both_kinds
@pytest.mark.parametrize("first_command_w", [-190, -140, -110, 0, 140])
def test_a_small_first_command_does_not_cancel_the_first_test(site, battery, first_command_w):
    """One test takes the 3 s of lag, the ramp and 2 s of stillness. An unanswered one is waited out for over 20 s."""
    bench = site(home(base_w=600), battery=battery)
    with closing(Store(bench.state)) as store:
        store.save([Row(MONDAY_S - 1800, 1800, 0.3, (600 + first_command_w) / 2000)])
    with bench.start() as loop:
        assert bench.run(loop, 15)[-1].status.protection is Protection.FULL


@on_both_kinds
@pytest.mark.parametrize("step_w", [0, 1500])
def test_a_frozen_meter_stops_saying_protected_within_seconds(site, battery, step_w):
    bench = site(home((step_w, 32, math.inf)), battery=battery)
    bench.plant.inject(Fault.FROZEN, after_s=30, device="meter")
    with bench.start() as loop:
        moments = bench.run(loop, 70)
    assert protections(moments.between(20, 30)) == {Protection.FULL}
    assert protections(moments.between(37)) == {Protection.NONE}
    assert moments.causes == {Cause.METER_FROZEN}


@on_both_kinds
@pytest.mark.parametrize(
    ("policy", "meter", "share"),
    [("best-effort", "eastron-sdm630", 1), ("self-consumption", "eastron-sdm630", 0), ("best-effort", "dsmr-4", 0)],
)
def test_the_protected_share_counts_what_the_headline_showed_over_the_time_observed(
    site, battery, policy, meter, share
):
    bench = site(home(), battery=battery, meter=meter, tables={"privacy": {"policy": policy, "interval_minutes": 1}})
    bench.clock.sleep(20)
    with bench.start() as loop:
        moments = bench.run(loop, 102)
    first, second = read_history(bench.state)
    said_s = sum(moment.status.protection is Protection.FULL for moment in moments.between(0, 60))
    assert (first.watched_s, first.protected_share) == pytest.approx((40, said_s / 40), abs=0.03)
    assert (second.watched_s, second.protected_share) == pytest.approx((60, share))


@on_both_kinds
@pytest.mark.parametrize(
    ("fault", "percent", "step_w", "exposure"),
    [
        (Fault.OWN_CEILING, 80, -1200, Exposure.FULL),
        (Fault.OWN_FLOOR, 35, 1500, Exposure.EMPTY),
        (Fault.OWN_FLOOR, 50, 1500, Exposure.EMPTY),
    ],
)
def test_the_batterys_own_window_is_learnt_and_nothing_published_tells_of_it(
    site, caplog, battery, fault, percent, step_w, exposure
):
    soc_percent = percent - math.copysign(0.1, -step_w)
    load_w = home((step_w, 20, 110), (step_w, 140, 260), base_w=1400)
    bench = site(load_w, battery=battery, hardware={"soc_percent": soc_percent})
    bench.plant.inject(fault, after_s=15, amount=percent)
    with caplog.at_level(logging.INFO), bench.start() as loop:
        bench.run(loop, 15)
        caplog.clear()
        moments = bench.run(loop, 245)
        assert not caplog.messages
        planned = loop._decider._homes.batteries.specs[0]
    assert len({str(public_view(moment.status)) for moment in moments}) == 1
    assert exposures(moments.between(200)) == {exposure}
    end_kwh = planned.capacity_kwh if step_w < 0 else planned.reserve_kwh
    assert end_kwh == pytest.approx(bench.config.battery.stored_kwh(percent), abs=0.2)


def run_briskly(bench, loop, seconds):
    """A tick every 8 s, for what takes many minutes."""
    statuses = []
    for _ in range(seconds // 8):
        statuses.append(bench.tick(loop))
        bench.clock.sleep(8)
    return statuses


@on_both_kinds
@pytest.mark.parametrize("sun_w", [7000, 12000])
def test_a_cloud_is_not_taken_for_a_car(site, battery, sun_w):
    bench = site(home(), battery=battery, tables=SHIPPED)
    bench.plant.inject(Fault.SUN, 1200, after_s=20, amount=sun_w)
    with bench.start() as loop:
        bench.run(loop, 15)
        statuses = run_briskly(bench, loop, 2400)
    assert {status.readings.passing_w for status in statuses} == {0}


@on_both_kinds
@pytest.mark.parametrize(("car_w", "after_s"), [(7400, 0), (7400, 200), (11000, 30)])
def test_a_car_soon_after_a_start_passes_through_and_the_status_says_so(site, battery, car_w, after_s):
    bench = site(home(), battery=battery, tables=SHIPPED)
    bench.plant.inject(Fault.CAR, after_s=after_s, amount=car_w)
    with bench.start() as loop:
        bench.run(loop, 15)
        status = run_briskly(bench, loop, 2400)[-1]
    assert status.readings.passing_w == pytest.approx(car_w, abs=150)
    assert status.exposure is Exposure.BIG_LOAD
    assert "passes through" in summary(status)
    assert bench.plant.state().soc_percent == pytest.approx(50, abs=5)


@on_both_kinds
def test_a_car_with_its_own_meter_passes_through_at_once(site, battery):
    bench = site(home(), battery=battery, car_meter="eastron-sdm120")
    bench.plant.inject(Fault.CAR, after_s=20, amount=3700)
    with bench.start() as loop:
        moments = bench.run(loop, 60).between(35)
    assert moments.of("battery_w") == pytest.approx([0] * 25, abs=60)
    assert exposures(moments) == {Exposure.BIG_LOAD}


@on_both_kinds
@pytest.mark.parametrize("excess_w", [1000, 11000])
def test_a_second_meter_that_reads_more_than_the_home_is_not_believed(site, battery, excess_w):
    bench = site(home((1500, 60, math.inf)), battery=battery, car_meter="eastron-sdm120")
    bench.plant.inject(Fault.WRONG_CAR_METER, amount=excess_w)
    with bench.start() as loop:
        last = bench.run(loop, 130)[-1]
    assert last.status.warnings == (SECOND_METER_DOUBTED,)
    assert (last.status.readings.passing_w, last.plant.grid_w) == pytest.approx((0, 400), abs=60)


@on_both_kinds
def test_a_moments_export_is_not_taken_for_solar_that_explains_the_second_meter(site, battery):
    """The load's estimate can dip like this while the battery moves."""
    load_w = home((-700, 10, 18))
    bench = site(load_w, battery=battery, car_meter="eastron-sdm120", start_s=MONDAY_S + 12 * 3600)
    bench.plant.inject(Fault.WRONG_CAR_METER, after_s=40, amount=8000)
    with bench.start() as loop:
        last = bench.run(loop, 100)[-1]
    assert last.status.warnings == (SECOND_METER_DOUBTED,)
    assert last.plant.battery_w == pytest.approx(0, abs=60)


@on_both_kinds
@pytest.mark.parametrize("excess_w", [1000, 3000, 11000])
@pytest.mark.parametrize("panels_are_reported", [False, True])
def test_a_second_meter_that_reads_too_much_is_not_believed_by_day_in_a_solar_home(
    site, battery, excess_w, panels_are_reported
):
    load_w = home((0 if panels_are_reported else -2000, 20, math.inf))
    bench = site(load_w, battery=battery, car_meter="eastron-sdm120", start_s=MONDAY_S + 12 * 3600)
    bench.plant.inject(Fault.SUN, after_s=20, amount=2000 * panels_are_reported)
    bench.plant.inject(Fault.WRONG_CAR_METER, after_s=90, amount=excess_w)
    with bench.start() as loop:
        last = bench.run(loop, 130)[-1].status
    assert (last.warnings, last.readings.passing_w) == ((SECOND_METER_DOUBTED,), 0)


@pytest.mark.parametrize(
    ("battery", "keys", "is_covered"),
    [
        (POWER, {}, True),
        (POWER, {"site": {"export_limit_kw": 0}}, False),
        (POWER, {"privacy": {"interval_minutes": 5, "cover_exports": False}}, False),
        (GRID_TARGET, {}, False),  # A target below zero would outlive a dead gateway.
    ],
)
def test_a_quiet_interval_exports_a_few_wh_where_that_is_allowed(site, battery, keys, is_covered):
    bench = site(home(), battery=battery, tables={"privacy": {"interval_minutes": 5}} | keys)
    with bench.start() as loop:
        export_wh = 1000 * bench.run(loop, 301)[-1].plant.export_kwh
    assert 1 <= export_wh <= 4 if is_covered else export_wh < 0.01
    assert not bench.plant.violations


@on_both_kinds
@on_both_meters
@pytest.mark.parametrize("hold_s", [(1, 4), (2, 6), (3, 15), (10, 40)])
@pytest.mark.parametrize("seed", [1, 7])
def test_a_meter_that_is_reversed_under_a_restless_load_is_caught_in_two_minutes(site, battery, meter, hold_s, seed):
    bench = site(restless(seed, hold_s), battery=battery, meter=meter, tables=SHIPPED)
    bench.plant.inject(Fault.REVERSED_METER, after_s=90)
    with bench.start() as loop:
        moments = bench.run(loop, 210)
    assert moments.between(0, 90).causes <= {Cause.STARTING}
    assert moments.between(90).causes == {Cause.WRONG_SIGN}


@on_both_kinds
@pytest.mark.parametrize("seed", [100, 102, 103])
def test_a_meter_that_becomes_late_under_a_restless_load_is_not_taken_for_reversed(site, battery, seed):
    load_w = restless(seed, (3, 15))
    bench = site(lambda at_s: 500 + at_s % 2 if at_s < 25 else load_w(at_s), battery=battery, tables=SHIPPED)
    bench.plant.inject(Fault.OLD_READINGS, after_s=100, amount=9)
    with bench.start() as loop:
        assert bench.run(loop, 300).causes == set()


@on_both_kinds
@pytest.mark.parametrize("seed", [102, 103])
def test_clouds_that_come_and_go_between_slow_readings_are_not_taken_for_a_wrong_sign(site, battery, seed):
    load_w = restless(seed, (10, 40), -3000, 1500)
    bench = site(
        lambda at_s: 500 + at_s % 2 if at_s < 25 else load_w(at_s),
        battery=battery,
        meter="eastron-sdm120",
        tables=SHIPPED,
    )
    with bench.start() as loop:
        bench.run(loop, 30)
        assert not any(status.fault for status in run_briskly(bench, loop, 2400))


@on_both_kinds
@pytest.mark.parametrize("load_w", [0, 3000, 9000])
def test_one_failed_test_is_no_fault_however_long_the_load_hides_the_next(site, battery, load_w):
    """A sign that is wrong for one step stands in for a load that switches against that step."""
    bench = site(home((load_w, 13, math.inf)), battery=battery)
    bench.plant.inject(Fault.REVERSED_BATTERY, 12)
    with bench.start() as loop:
        moments = bench.run(loop, 500)
    assert moments.causes == set()
    assert moments[-1].status.protection is not Protection.NONE


@on_both_kinds
@pytest.mark.parametrize(("sun_w", "sun_s"), [(4000, 560), (5000, 336), (8000, 153)])
def test_a_sunset_that_the_meter_shows_during_catch_up_is_not_called_protected(
    site, monkeypatch, battery, sun_w, sun_s
):
    """The battery was at its rating, and goes on charging with 2 kW to bring the reading back to its target."""
    monkeypatch.setattr(BestEffort, "decide", lambda *_: np.array([0.1]))
    bench, checker = site(home(base_w=200), battery=battery), ProtectionChecker()
    bench.plant.inject(Fault.SUN, sun_s, after_s=1400 - sun_s, amount=sun_w)
    with bench.start() as loop:
        bench.run(loop, 15)
        run_briskly(bench, loop, 1344)
        moments = bench.run(loop, 120)
    for moment in moments:
        checker.watch(*moment)
    assert checker.false_claims == 0
    assert Exposure.LOAD_SHOWN in exposures(moments)
    assert moments[-1].status.protection is Protection.FULL


@on_both_kinds
@on_both_meters
@pytest.mark.parametrize(("load_w", "cap_w"), [(restless(5, (2, 6)), 2500), (restless(5, (20, 60), -1500, 300), 300)])
def test_neither_a_restless_load_nor_sun_beyond_a_cap_is_taken_for_a_wrong_sign(site, battery, meter, load_w, cap_w):
    bench = site(lambda at_s: 500 if at_s < 2 else load_w(at_s), battery=battery, meter=meter)
    bench.plant.inject(Fault.POWER_CAP, amount=cap_w)
    with bench.start() as loop:
        assert bench.run(loop, 480).causes <= {Cause.STARTING}


@on_both_kinds
@pytest.mark.parametrize("stop_s", [10, 150, 297])
def test_a_restart_keeps_the_interval_and_its_cost(site, battery, stop_s):
    tables = {"privacy": {"policy": "best-effort", "interval_minutes": 5}, "tariff": {"price": 0.5}}
    bench = site(home((1500, 60, 120)), battery=battery, tables=tables)
    with bench.start() as loop:
        bench.run(loop, stop_s)
    bench.clock.sleep(2)
    with bench.start() as loop:
        status = bench.run(loop, 302 - stop_s)[-1].status
    (row,) = read_history(bench.state)
    assert row.load_kwh == pytest.approx(0.4 / 12 + 1.5 / 60, rel=0.02)
    assert status.cost.bill == pytest.approx(0.5 * row.grid_kwh)


def test_a_balancing_charge_above_the_window_wears_flash_at_the_usual_rate(site):
    """Neither of the two usual batteries keeps its setpoint in flash."""
    tables = {"battery": {"balance_every_days": 1}, **SHIPPED}
    bench = site(home(), battery="marstek-venus", hardware={"soc_percent": 95}, tables=tables)
    with bench.start() as loop:
        while not (bench.tick(loop).balancing and bench.plant.state().soc_percent > 96):
            bench.clock.sleep(60)
            assert bench.clock.monotonic() < 2 * 86_400
        bench.run(loop, 30)
        before = bench.plant.flash_writes.copy()
        assert all(moment.status.balancing for moment in bench.run(loop, 240))
    assert max((bench.plant.flash_writes - before).values(), default=0) <= 5000 * 240 / 86_400
