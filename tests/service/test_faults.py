import logging
import random
import re

import pytest

from controller.service.faults import BATTERY_REVERSED, METER_REVERSED, Cause
from controller.service.store import read_history
from firmware_bridge.errors import LinkError, NotReadyError, RefusedError
from firmware_bridge.polled_battery import PolledBattery
from sim.plant import Fault

MINUTES = {"privacy": {"policy": "best-effort", "interval_minutes": 1}}


def busy(at_s):
    return 600 + 1500 * (at_s % 40 >= 10)


@pytest.mark.parametrize(
    ("fault", "device", "cause"),
    [
        (Fault.UNPLUGGED, "meter", Cause.METER_SILENT),
        (Fault.SENTINELS, "meter", Cause.METER_SILENT),
        (Fault.FROZEN, "meter", Cause.METER_FROZEN),
        (Fault.SENTINELS, "battery", Cause.BATTERY_SILENT),
    ],
)
def test_stale_data_hands_back_and_steering_resumes_by_itself(site, fault, device, cause):
    bench = site(battery="fronius-gen24")
    bench.plant.inject(fault, 30, after_s=12, device=device)
    with bench.start() as loop:
        moments = bench.run(loop, 55)
    assert moments.causes == {cause}
    assert not any(moments.between(32, 42).of("forced"))
    assert moments.between(48).is_steering


def test_a_frozen_meters_readings_are_marked_before_it_is_a_fault(site):
    bench = site(battery="fronius-gen24")
    bench.plant.inject(Fault.FROZEN, after_s=20)
    with bench.start() as loop:
        readings = [moment.status.readings for moment in bench.run(loop, 45)]
    assert not readings[18].is_stale
    assert all(each is None or each.is_stale for each in readings[35:])


def test_a_meter_that_is_merely_flat_is_not_taken_for_frozen(site):
    bench = site(lambda at_s: 600 + 1500 * (at_s >= 1), meter="eastron-sdm72", battery="fronius-gen24")
    with bench.start() as loop:
        moments = bench.run(loop, 200)
    assert moments.is_steering
    assert max(moments.between(15).of("grid_w")) < 680


def test_a_few_lost_frames_change_nothing(site):
    bench = site()
    bench.plant.inject(Fault.DROPPED_FRAMES, 3, after_s=20)
    with bench.start() as loop:
        assert bench.run(loop, 35).is_steering


def test_a_hand_back_that_fails_is_reported_and_retried(site):
    bench = site(lambda at_s: 600 + 1500 * (at_s >= 1), battery="marstek-venus")
    bench.plant.inject(Fault.UNPLUGGED, 20, after_s=5, device="battery")
    bench.plant.inject(Fault.UNPLUGGED, after_s=5, device="meter")
    with bench.start() as loop:
        moments = bench.run(loop, 30)
    assert "not yet handed back" in moments.between(15, 25)[-1].status.warnings[0]
    assert moments.between(28).is_handed_back
    assert not moments[-1].plant.forced


def test_a_battery_that_will_not_let_go_is_not_written_to_every_second(site):
    bench = site(battery="sungrow-sh")
    with bench.start() as loop:
        bench.run(loop, 3)
        bench.plant.inject(Fault.IGNORES_WRITES, 20)
        loop.set_paused(True)
        writes = bench.plant.writes
        assert bench.run(loop, 20).causes == {Cause.HAND_BACK_FAILED}
        assert bench.plant.writes - writes <= 2 * len(bench.config.battery.profile.hand_back)
        assert not bench.run(loop, 10)[-1].status.holds_battery


@pytest.mark.parametrize("meter", ["eastron-sdm630", "dsmr-4"])
@pytest.mark.parametrize(
    ("fault", "verdict"), [(Fault.REVERSED_METER, METER_REVERSED), (Fault.REVERSED_BATTERY, BATTERY_REVERSED)]
)
def test_a_wrong_sign_stands_down_and_says_whose(site, meter, fault, verdict):
    bench = site(lambda at_s: 600 + 1000 * (at_s >= 25), meter=meter)
    bench.plant.inject(fault)
    with bench.start() as loop:
        moments = bench.run(loop, 65 if meter == "eastron-sdm630" else 100)
    assert next(moment.status.fault for moment in moments.between(15) if moment.status.fault) == verdict


def test_a_meter_that_shows_export_without_a_sign_stands_down(site):
    bench = site(lambda at_s: 300 if at_s < 5 else -1000)
    bench.plant.inject(Fault.UNSIGNED_METER)
    with bench.start() as loop:
        assert Cause.WRONG_SIGN in bench.run(loop, 60).causes


def test_a_load_that_switches_against_the_battery_is_not_taken_for_a_wrong_sign(site):
    bench = site(lambda at_s: 600 + 800 * (at_s >= 10) + 1600 * (at_s >= 14))
    with bench.start() as loop:
        moments = bench.run(loop, 70)
    assert moments.is_steering
    assert moments[-1].plant.grid_w < 700


@pytest.mark.parametrize("fault", [Fault.REVERSED_METER, Fault.REVERSED_BATTERY])
def test_a_sign_that_turns_after_it_has_proved_right_still_stands_down(site, fault):
    bench = site(lambda at_s: 600 + 1000 * (at_s // 30 % 2))
    bench.plant.inject(fault, after_s=200)
    with bench.start() as loop:
        moments = bench.run(loop, 290)
    assert moments.between(5, 200).is_steering
    assert Cause.WRONG_SIGN in moments.causes


def test_a_grid_target_battery_behind_a_slow_meter_is_not_blamed_for_a_restless_load(site):
    rng = random.Random(1)
    loads_w = [rng.choice([300, 1400, 2200, 3800]) for _ in range(40)]
    bench = site(lambda at_s: loads_w[int(at_s // 13)], meter="dsmr-4", battery="victron-ess")
    with bench.start() as loop:
        assert bench.run(loop, 500).between(15).is_steering


@pytest.mark.parametrize("battery", ["sungrow-sh", "victron-ess"])
def test_a_battery_that_accepts_writes_and_stays_idle_is_given_up_and_tried_again(site, battery):
    bench = site(battery=battery)
    bench.plant.inject(Fault.IGNORES_COMMANDS, 55)
    with bench.start() as loop:
        moments = bench.run(loop, 85)
    assert moments.causes == {Cause.NOT_FOLLOWING}
    assert moments.between(52, 60).is_handed_back
    assert moments[-1].plant.battery_w < -1400


def test_a_frozen_battery_reading_is_not_steered_by_for_long(site):
    bench = site()
    bench.plant.inject(Fault.FROZEN, after_s=5, device="battery")
    with bench.start() as loop:
        assert bench.run(loop, 70).causes == {Cause.NOT_FOLLOWING}


def test_the_batterys_own_floor_counts_as_empty_and_not_as_a_fault(site):
    bench = site(hardware={"own_min_soc_percent": 20, "soc_percent": 20})
    with bench.start() as loop:
        moments = bench.run(loop, 55)
    assert moments.is_steering
    assert "empty" in moments[-1].status.reason


def test_a_meter_that_is_too_slow_is_refused_before_anything_oscillates(site):
    bench = site(busy, hardware={"meter_period_s": 30})
    with bench.start() as loop:
        moments = bench.run(loop, 240)
    assert Cause.METER_SLOW in moments.causes
    assert min(moments.of("battery_w")) >= -2100


def test_lost_control_is_taken_again_but_not_for_ever(site):
    bench = site(battery="marstek-venus")
    for drop in range(1, 7):
        bench.plant.inject(Fault.DROPS_CONTROL, 0.1, after_s=12 * drop)
    with bench.start() as loop:
        moments = bench.run(loop, 85)
    assert moments.between(0, 72).is_steering
    assert moments.between(70, 72)[0].plant.forced
    assert moments.causes == {Cause.CONTROL_LOST}


@pytest.mark.parametrize("battery", ["victron-ess", "kostal-plenticore", "fronius-gen24"])
def test_a_second_controller_is_left_the_field(site, battery):
    bench = site(battery=battery)
    bench.plant.inject(Fault.SECOND_CONTROLLER, after_s=15)
    with bench.start() as loop:
        moments = bench.run(loop, 70)
    assert moments.between(60).causes & {Cause.SECOND_CONTROLLER, Cause.NOT_FOLLOWING}


def test_a_calibration_is_a_pause(site):
    bench = site(battery="victron-ess")
    bench.plant.inject(Fault.CALIBRATION, 20, after_s=5)
    with bench.start() as loop:
        moments = bench.run(loop, 40)
    assert moments.causes == {Cause.CALIBRATING}
    assert moments.between(12, 25).is_handed_back
    assert moments.between(35).is_steering


def test_a_power_cut_hands_back_at_once_teaches_nothing_and_ends_after_five_stable_minutes(site):
    bench = site(battery="victron-ess", tables=MINUTES)
    bench.plant.inject(Fault.POWER_CUT, 20, after_s=65)
    with bench.start() as loop:
        moments = bench.run(loop, 395)
    assert not any(moments.between(67.5, 385).of("forced"))
    assert moments.between(392).is_steering
    assert [row.load_kwh is None for row in read_history(bench.state)] == [False] + 5 * [True]


def test_a_jump_of_the_charge_is_followed(site):
    bench = site()
    bench.plant.inject(Fault.CHARGE_JUMP, after_s=20, amount=-43)
    with bench.start() as loop:
        moments = bench.run(loop, 35)
    assert moments.is_steering
    assert moments[-1].plant.battery_w >= 0


def test_a_charge_that_rebounds_at_the_floor_does_not_restart_the_discharge(site):
    bench = site(hardware={"soc_percent": 10})
    bench.plant.inject(Fault.CHARGE_JUMP, after_s=15, amount=1.2)
    bench.plant.inject(Fault.CHARGE_JUMP, after_s=35, amount=2)
    with bench.start() as loop:
        moments = bench.run(loop, 65)
    assert min(moments.between(5, 35).of("battery_w")) == 0
    assert moments[-1].status.readings.command_w < 0


@pytest.mark.parametrize(
    ("method", "error", "cause"),
    [("owner_settings", NotReadyError("off"), Cause.NOT_READY), ("command", RefusedError("no"), Cause.REFUSED)],
)
def test_a_battery_that_refuses_is_named_and_tried_again(site, monkeypatch, method, error, cause):
    def refuse(*_):
        raise error

    bench = site()
    with bench.start() as loop:
        with monkeypatch.context() as patch:
            patch.setattr(PolledBattery, method, refuse)
            moments = bench.run(loop, 10)
        assert (moments.causes, moments.between(8).is_handed_back) == ({cause}, True)
        assert bench.run(loop, 20).between(28).is_steering


def test_a_battery_that_answers_reads_but_no_commands_is_handed_back(site, monkeypatch):
    def time_out(*_):
        raise LinkError("no answer")

    bench = site(battery="victron-ess")
    with bench.start() as loop:
        bench.run(loop, 2)
        monkeypatch.setattr(PolledBattery, "command", time_out)
        last = bench.run(loop, 6)[-1]
    assert (last.status.fault.cause, last.plant.forced) == (Cause.BATTERY_SILENT, False)


def test_a_dead_second_meter_is_only_a_warning(site):
    bench = site(tables={"big_load_meter": {"profile": "eastron-sdm120", "url": "tcp://car.invalid"}})
    with bench.start() as loop:
        moments = bench.run(loop, 3)
    assert moments.is_steering
    assert "big load's meter" in moments[-1].status.warnings[0]


def test_logs_hold_no_readings_and_do_not_repeat(site, caplog):
    bench = site(lambda at_s: 777 + 1111 * (at_s >= 10))
    bench.plant.inject(Fault.UNPLUGGED, 20, after_s=15, device="meter")
    with caplog.at_level(logging.DEBUG), bench.start() as loop:
        bench.run(loop, 45)
    assert len(caplog.messages) == 5
    assert not re.search(r"777|1\.?888|1\.?111", caplog.text)
