import numpy as np
import pytest

from controller.service.response import ResponseMonitor
from controller.service.sensor import DeviceSample
from controller.service.signals import Setpoint
from controller.service.status import Mode, Protection
from controller.service.store import read_history
from firmware_bridge.devices import BatteryReading, MeterReading
from firmware_bridge.profiles import BatteryProfile, load_profile
from sim.plant import Fault
from sim.plant.catalogue import BATTERIES


def kettle(at_s):
    return 600 + 1500 * (20.3 <= at_s < 80.3)


@pytest.mark.parametrize("battery", BATTERIES)
@pytest.mark.parametrize(("meter", "within_s"), [("eastron-sdm630", 10), ("dsmr-4", 30)])
def test_a_step_is_hidden_in_time_and_without_oscillation(site, battery, meter, within_s):
    bench = site(kettle, meter=meter, battery=battery, hardware={"lag_s": 3})
    with bench.start() as loop:
        moments = bench.run(loop, 135)
    within_s += bench.config.battery.profile.command_period_s  # The maker allows no quicker pace.
    for start_s, end_s, direction in [(20.3, 80, -1), (80.3, 135, 1)]:
        assert moments.between(start_s + within_s, end_s).of("grid_w") == pytest.approx(
            [600] * len(moments.between(start_s + within_s, end_s)), abs=0.2 * 1500
        )
        backwards_w = np.minimum(direction * np.diff(moments.between(start_s + 1, end_s).of("battery_w")), 0)
        assert backwards_w.sum() > -50
    assert not bench.plant.violations


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
@pytest.mark.parametrize("step_s", [20.3, 55.3])  # The second spans a new decision, which may move the target.
def test_the_default_policy_hides_80_percent_of_a_step_within_10_s(site, battery, step_s):
    bench = site(lambda at_s: 600 + at_s // 1 % 2 + 1500 * (at_s >= step_s), battery=battery, tables={"privacy": {}})
    with bench.start() as loop:
        moments = bench.run(loop, step_s + 10)
    assert moments[-1].plant.grid_w == pytest.approx(moments.between(0, step_s)[-1].plant.grid_w, abs=0.2 * 1500)


@pytest.mark.parametrize("device", ["meter", "battery"])
@pytest.mark.parametrize("lag_s", [1, 3, 6])
def test_a_skew_between_the_readings_does_not_ring(site, device, lag_s):
    bench = site(lambda at_s: 600 + 1500 * (at_s >= 30), hardware={"lag_s": lag_s})
    bench.plant.inject(Fault.OLD_READINGS, device=device, amount=2)
    with bench.start() as loop:
        moments = bench.run(loop, 70)
    assert max(np.diff(moments.between(32).of("battery_w"))) < 30
    assert moments[-1].plant.battery_w == pytest.approx(-1500, abs=30)


@pytest.mark.parametrize("period_s", [4, 7, 12])
@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
def test_a_pulsing_hob_is_no_fault_and_its_energy_stays_hidden(site, battery, period_s):
    bench = site(lambda at_s: 600 + 1400 * (at_s > 5 and at_s % period_s < period_s / 2), battery=battery)
    with bench.start() as loop:
        moments = bench.run(loop, 120)
    assert moments.is_steering
    # The load's mean is 1,300 W. Between the pulses only 600 W can be given without export, so that much is hidden.
    assert np.mean(moments.between(36).of("grid_w")) == pytest.approx(1300 - 600, abs=0.2 * 600)


def test_a_battery_that_is_slower_than_assumed_still_settles(site):
    bench = site(hardware={"lag_s": 8, "ramp_w_per_s": 400})
    with bench.start() as loop:
        moments = bench.run(loop, 60)
    assert moments.is_steering
    assert np.ptp(moments.between(30).of("battery_w")) < 30


def test_a_wallbox_that_follows_the_surplus_on_the_same_meter_settles(site):
    car_w = 0.0
    bench = site(lambda at_s: 300 - 3000 * (at_s >= 5) + car_w)
    with bench.start() as loop:
        history_w = []
        for _ in range(18):
            last = bench.run(loop, 10)[-1].plant
            car_w = max(car_w - last.grid_w, 0) // 230 * 230  # Whole amperes.
            history_w.append((car_w, last.battery_w))
    assert np.ptp(history_w[-8:], axis=0) == pytest.approx([0, 0], abs=50)


def test_a_cached_reading_does_not_wind_the_output_up(site):
    bench = site()
    bench.plant.inject(Fault.FROZEN, 10, after_s=11.5, device="meter")
    with bench.start() as loop:
        moments = bench.run(loop, 30)
    assert min(moments.of("battery_w")) == pytest.approx(-1500, abs=30)
    assert moments.is_steering


def test_a_pulse_shorter_than_the_dwell_is_not_chased_into_export(site):
    bench = site(lambda at_s: 300 + 2000 * (10 <= at_s < 11))
    with bench.start() as loop:
        assert min(bench.run(loop, 25).between(8).of("grid_w")) > 250


def test_discharge_is_cut_at_once_and_reversed_only_after_a_dwell(site):
    bench = site(lambda at_s: 600 if at_s < 5 else 2100 if at_s < 25 else 100)
    with bench.start() as loop:
        readings = [moment.status.readings for moment in bench.run(loop, 30).between(24)]
    commands_w = [each.command_w for each in readings if each.load_w < 200]
    assert commands_w[0] == 0
    assert commands_w[1] == pytest.approx(500, abs=20)


def test_a_derated_battery_is_no_fault_and_winds_nothing_up(site):
    tables = {"privacy": {"policy": "best-effort", "cover_exports": False}}
    bench = site(lambda at_s: 600 + 2000 * (5 <= at_s < 65), battery="marstek-venus", tables=tables)
    bench.plant.inject(Fault.DERATING, amount=0.4)
    with bench.start() as loop:
        moments = bench.run(loop, 85)
    assert moments.is_steering
    assert moments.between(60, 65).of("battery_w")[-1] == pytest.approx(-1000)
    assert moments[-1].plant.grid_w == pytest.approx(560, abs=15)  # The 1 kW minute is made up over the half hour.


def test_the_interval_lands_on_its_target_despite_the_lag(site):
    bench = site(
        lambda at_s: 600 + 1500 * (at_s >= 70), tables={"privacy": {"policy": "best-effort", "interval_minutes": 5}}
    )
    with bench.start() as loop:
        state = bench.run(loop, 300)[-1].plant
    assert state.import_kwh - state.export_kwh == pytest.approx(0.6 / 12, rel=0.015)


def test_the_default_policy_protects_from_the_first_minute(site):
    bench = site(lambda at_s: 600 + 1500 * (at_s >= 20), meter="dsmr-4", tables={"privacy": {}})
    with bench.start() as loop:
        last = bench.run(loop, 45)[-1]
    assert last.plant.battery_w < -1200
    assert sum(last.status.weights.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("load_w", "hardware", "keys", "reason"),
    [
        (2100, {}, {}, "discharging"),
        (5000, {}, {}, "beyond the battery's power"),
        (2100, {"soc_percent": 10}, {}, "empty"),
        (100, {"soc_percent": 95}, {}, "full"),
        (2100, {"soc_percent": 30}, {"backup_reserve_percent": 30}, "backup reserve"),
    ],
)
def test_the_status_says_how_well_the_home_is_hidden_and_why(site, load_w, hardware, keys, reason):
    bench = site(lambda at_s: 600 if at_s < 3 else load_w, hardware=hardware, tables={"battery": keys})
    with bench.start() as loop:
        status = bench.run(loop, 15)[-1].status
    assert reason in status.reason
    assert status.protection is (Protection.FULL if reason == "discharging" else Protection.PARTIAL)


def test_the_fuse_of_the_batterys_phase_is_kept(site):
    wiring = {"timezone": "UTC", "phases": 3, "battery_phase": "L1", "fuse_a": 10}
    bench = site(lambda at_s: 4000 if at_s < 3 else 2000, tables={"site": wiring})
    with bench.start() as loop:
        last = bench.run(loop, 20)[-1]
    assert last.plant.battery_w == pytest.approx(2300 - 2000 / 2, abs=10)
    assert last.status.limit == "FUSE"


def test_read_only_runs_everything_but_the_writes(site):
    bench = site(tables={"service": {"read_only": True}})
    with bench.start() as loop:
        status = bench.run(loop, 25)[-1].status
    assert (status.mode, bench.plant.writes) == (Mode.READ_ONLY, 0)
    assert status.readings.load_w == pytest.approx(2100, abs=5)
    assert status.readings.command_w < -1400


def test_the_export_that_is_still_to_come_does_not_push_the_target_up(site):
    bench = site(lambda at_s: 40 + at_s // 1 % 2, tables={"privacy": {"policy": "best-effort", "interval_minutes": 5}})
    with bench.start() as loop:
        bench.run(loop, 901)
    first, *_, last = read_history(bench.state)
    assert last.grid_kwh == pytest.approx(first.grid_kwh, abs=0.0008)


def test_a_move_that_was_under_way_at_a_start_does_not_replace_the_known_lag():
    monitor = ResponseMonitor(load_profile(BatteryProfile, "kostal-plenticore"), lag_s=2.5, skew_s=0.0)
    for at_s, battery_w in enumerate([0, 250, 250, 250, 250, 250]):
        sample = DeviceSample(at_s, MeterReading(600 + battery_w), BatteryReading(battery_w, 50))
        monitor.update(sample, Setpoint(250, 250) if at_s else None, period_s=1)
    assert monitor.timing.lag_s == 2.5
