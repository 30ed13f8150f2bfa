import io
import os
import random
import signal
import sys
from contextlib import closing

import pytest

from controller.errors import RunError
from controller.field.commission import commission
from controller.field.findings import Grade
from controller.service.handover import PENDING_FILE
from controller.service.store import Store
from sim.plant import Fault, catalogue


def problems(bench, say=lambda _: None):
    findings = commission(bench.config, bench.bridge, bench.clock, say)
    assert_handed_back(bench)
    return [str(finding) for finding in findings if finding.grade is Grade.FIX]


def assert_handed_back(bench):
    assert not (bench.state.path / PENDING_FILE).exists()
    bench.clock.sleep(61)
    assert not bench.plant.state().forced
    assert not bench.plant.violations


def stored_lag_s(bench):
    with closing(Store(bench.state)) as store:
        return store.persistent.lag_s


@pytest.mark.parametrize(
    "devices",
    [{"meter": name} for name in catalogue.METERS] + [{"battery": name} for name in catalogue.BATTERIES],
    ids=str,
)
def test_a_sound_site_passes_without_export(make_bench, devices):
    bench, said = make_bench(**devices), []
    assert problems(bench, said.append) == []
    assert {line.split()[0] for line in said} >= {"Charging", "Discharging"}
    assert bench.plant.state().export_kwh < 1e-5
    pacing_s = 4 * bench.config.battery.profile.request_gap_s + bench.config.battery.profile.command_period_s
    assert 1.5 <= stored_lag_s(bench) <= 3.5 + pacing_s


@pytest.mark.parametrize("lag_s", [0, 5, 20])
def test_the_service_uses_the_measured_lag(make_bench, lag_s):
    bench = make_bench(hardware={"lag_s": lag_s})
    assert problems(bench) == []
    with bench.start() as loop:
        assert loop.tick().lag_s == pytest.approx(lag_s + 0.5, abs=1)


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
@pytest.mark.parametrize("age_s", [4, 5, 6, 8, 10])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_old_meter_values_are_measured_and_never_mistaken_for_the_sign(make_bench, battery, age_s, is_reversed):
    bench = make_bench(battery=battery)
    bench.plant.inject(Fault.OLD_READINGS, amount=age_s)
    if is_reversed:
        bench.plant.inject(Fault.REVERSED_METER)
        (problem,) = problems(bench)
        assert "set reverse = true" in problem
    else:
        assert problems(bench) == []
        with bench.start() as loop:
            assert loop.tick().dead_time_s == pytest.approx(2 + age_s, abs=1.5)


@pytest.mark.parametrize("battery", ["kostal-plenticore", "victron-ess"])
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Fault.REVERSED_METER, "set reverse = true"),
        (Fault.REVERSED_BATTERY, "the opposite of the command"),
        (Fault.IGNORES_COMMANDS, "does not follow"),
        (Fault.SECOND_CONTROLLER, "a second controller is writing"),
        (Fault.CALIBRATION, "calibration"),
    ],
)
def test_a_fault_is_named_and_no_lag_is_stored(make_bench, battery, fault, named):
    bench = make_bench(battery=battery)
    bench.plant.inject(fault, duration_s=8 if fault is Fault.SECOND_CONTROLLER else None)
    findings = commission(bench.config, bench.bridge, bench.clock, lambda _: None)
    (problem,) = [str(finding) for finding in findings if finding.grade is Grade.FIX]
    assert named in problem
    assert stored_lag_s(bench) is None
    assert not (bench.state.path / PENDING_FILE).exists()
    assert bench.plant.state().battery_export_kwh < 1e-5


def test_a_reversed_meter_passes_once_the_config_says_so(make_bench):
    bench = make_bench(tables={"meter": {"reverse": True}})
    assert "set reverse = false" in problems(bench)[0]
    bench.plant.inject(Fault.REVERSED_METER)
    assert problems(bench) == []


@pytest.mark.parametrize(
    ("scale", "named"), [(2, "wrong scale: it moves +2.00 W"), (0.001, "does not see the battery")]
)
def test_a_wrong_scale_is_measured(make_bench, tmp_path, scale, named):
    (profile := tmp_path / "meter.toml").write_text(f'extends = "eastron-sdm630"\nregisters.power.scale = {scale}')
    (problem,) = problems(make_bench(tables={"meter": {"profile": str(profile)}}))
    assert named in problem


def test_a_slow_meter_is_named(make_bench):
    (problem,) = problems(make_bench(hardware={"meter_period_s": 20}))
    assert "every 20 s, which is too slow" in problem


def test_the_wrong_phase_is_named(make_bench):
    (problem,) = problems(make_bench(tables={"site": {"phases": 3, "fuse_a": 25, "battery_phase": "L3"}}))
    assert 'battery_phase = "L1"' in problem


def test_appliances_that_switch_meanwhile_seldom_spoil_it_and_never_mislead(make_bench):
    def home(seed):
        levels_w = random.Random(seed).choices([250, 400, 700, 2400], k=60)
        return lambda seconds: levels_w[int(seconds + seed) // 25] + 15 * (seconds * 7 % 3)

    found = [problem for seed in range(12) for problem in problems(make_bench(home(seed)))]
    assert len(found) <= 2
    assert all("restless" in problem for problem in found)


@pytest.mark.parametrize(("soc_percent", "skipped"), [(95, "Charging"), (10, "Discharging")])
def test_the_charge_window_is_kept(make_bench, soc_percent, skipped):
    hardware = {"soc_percent": soc_percent, "charge_window_percent": (10.5, 94.5)}
    bench, said = make_bench(hardware=hardware), []
    assert problems(bench, said.append) == []
    assert skipped not in {line.split()[0] for line in said}


def test_with_no_room_either_way_it_says_so(make_bench):
    (problem,) = problems(make_bench(50.0, hardware={"soc_percent": 100}))
    assert "no room" in problem


def test_a_battery_that_the_sun_keeps_busy_is_not_blamed_for_a_reversed_meter(make_bench):
    bench = make_bench(-4000.0, battery="victron-ess")
    bench.plant.inject(Fault.REVERSED_METER)
    bench.clock.sleep(20)
    (problem,) = problems(bench)
    assert "no room" in problem


def test_lost_frames_are_ridden_out(make_bench):
    bench = make_bench()
    bench.plant.inject(Fault.DROPPED_FRAMES, after_s=15, duration_s=2)
    assert problems(bench) == []


def test_a_meter_that_dies_ends_it(make_bench):
    bench = make_bench()
    bench.plant.inject(Fault.UNPLUGGED, after_s=15, device="meter")
    assert "loadveil probe" in problems(bench)[0]


def test_a_battery_that_cannot_be_handed_back_keeps_its_record(make_bench):
    bench = make_bench()
    bench.plant.inject(Fault.UNPLUGGED, after_s=15, device="battery")
    with pytest.raises(RunError, match="loadveil release"):
        problems(bench)
    assert (bench.state.path / PENDING_FILE).exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signals_hand_back_a_battery_that_has_no_timeout(make_bench, monkeypatch, number):
    bench = make_bench(battery="marstek-venus")
    sleep = bench.clock.sleep

    def keep_signalling_once_charging(seconds):
        if bench.plant.state().battery_w > 500:
            os.kill(os.getpid(), number)
        sleep(seconds)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(bench.clock, "sleep", keep_signalling_once_charging)
        problems(bench)
    assert_handed_back(bench)


@pytest.mark.parametrize(("typed", "status"), [("\n", 1), ("no\n", 1), ("", 2)])
def test_it_asks_first(loadveil, config_path, monkeypatch, typed, status):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    outcome, said = loadveil("commission")
    assert outcome == status
    assert "nothing was sent" in said
    assert not (config_path.parent / "state").exists()
