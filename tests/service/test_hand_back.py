import json
import os
from pathlib import Path

import pytest

from controller.errors import RunError
from controller.service.faults import Cause
from controller.service.handover import DONE_FILE, PENDING_FILE, ControlHandover
from controller.service.sensor import SiteDevices
from controller.service.state_dir import StateDir
from firmware_bridge.errors import LinkError
from firmware_bridge.modbus import ModbusLink
from firmware_bridge.profiles import BatteryProfile, load_profile
from sim.plant import Fault
from sim.plant.catalogue import BATTERIES

RUN_BY_DEFAULT = [name for name in BATTERIES if not load_profile(BatteryProfile, name).risks]


def crash(bench, after_s=20):
    bench.run(bench.start(), after_s)
    assert bench.plant.state().forced


def disk_full(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("battery", [name for name in BATTERIES if load_profile(BatteryProfile, name).registers])
def test_the_record_is_synced_before_the_first_write_and_a_stop_hands_back(site, monkeypatch, battery):
    bench, steps, write, fsync = site(battery=battery), [], ModbusLink.write, os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda file: (steps.append((bench.state.path / PENDING_FILE).exists()), fsync(file))
    )
    monkeypatch.setattr(ModbusLink, "write", lambda *args: (steps.append("write"), write(*args)))
    with bench.start() as loop:
        assert bench.run(loop, 13)[-1].plant.forced
    assert steps[:3] == [False, True, "write"]  # The file, then its folder.
    bench.clock.sleep(bench.config.battery.profile.timeout_s if "kostal" in battery else 0)
    assert not bench.plant.state().forced
    assert not (bench.state.path / PENDING_FILE).exists()


def test_the_owners_settings_come_back_after_a_crash_with_no_config_or_database(site):
    bench = site(battery="marstek-venus")
    bench.plant.battery.holding[43000] = 2
    crash(bench)
    bench.plant.battery.holding[43000] = 0
    (bench.state.path / "state.db").write_bytes(b"damaged")
    ControlHandover(bench.state, bench.bridge, None).hand_back()
    assert (bench.plant.state().forced, bench.plant.battery.holding[43000]) == (False, 2)


def test_the_record_is_never_replaced_until_the_hand_back_is_confirmed(site):
    bench = site(battery="fronius-gen24")
    crash(bench)
    record = (bench.state.path / PENDING_FILE).read_bytes()
    bench.plant.inject(Fault.IGNORES_WRITES, 8)
    with bench.start() as loop:
        assert bench.run(loop, 5).causes == {Cause.HAND_BACK_FAILED}
        with pytest.raises(RunError, match="before it has been handed back"):
            ControlHandover(bench.state, bench.bridge, bench.config.battery).take(
                SiteDevices.open(bench.config, bench.bridge).battery
            )
        assert bench.run(loop, 30).between(50).is_steering
        assert (bench.state.path / PENDING_FILE).read_bytes() == record


def test_a_read_only_start_still_hands_back_what_a_crash_left(site):
    bench = site(battery="marstek-venus")
    crash(bench)
    bench.config = bench.config.model_copy(
        update={"service": bench.config.service.model_copy(update={"read_only": True})}
    )
    with bench.start() as loop:
        assert not bench.run(loop, 2)[-1].plant.forced


def test_a_damaged_record_falls_back_on_the_config_and_is_kept(site):
    bench = site(battery="sungrow-sh")
    crash(bench)
    (bench.state.path / PENDING_FILE).write_bytes(b"\0" * 100)
    with pytest.raises(RunError, match="its own app"):
        ControlHandover(bench.state, bench.bridge, None).hand_back()
    ControlHandover(bench.state, bench.bridge, bench.config.battery).hand_back()
    assert not bench.plant.state().forced
    assert (bench.state.path / f"{PENDING_FILE}.set-aside-1").read_bytes() == b"\0" * 100


def test_a_battery_that_has_moved_is_handed_back_at_its_new_address(site):
    bench = site(battery="victron-ess")
    crash(bench)
    path = bench.state.path / PENDING_FILE
    path.write_text(json.dumps(json.loads(path.read_text()) | {"url": "tcp://old.invalid"}))
    handover = ControlHandover(bench.state, bench.bridge, None)
    with pytest.raises(LinkError):
        handover.hand_back()
    handover.hand_back(bench.config.battery.url)
    assert not bench.plant.state().forced


def test_without_a_record_the_battery_is_not_taken(site, monkeypatch):
    bench = site()
    monkeypatch.setattr(StateDir, "write", disk_full)
    with bench.start() as loop:
        assert bench.run(loop, 5).causes == {Cause.DISK}
    assert bench.plant.writes == 0


def test_the_last_record_serves_again_on_a_full_disk(site, monkeypatch):
    bench = site()
    with bench.start() as loop:
        bench.run(loop, 2)
    assert (bench.state.path / DONE_FILE).exists()
    monkeypatch.setattr(StateDir, "write", disk_full)
    with bench.start() as loop:
        assert bench.run(loop, 2).is_steering


def test_a_disk_that_fails_does_not_stop_a_hand_back(site, monkeypatch):
    bench = site(battery="victron-ess")
    with bench.start() as loop:
        bench.run(loop, 2)
        monkeypatch.setattr(Path, "replace", disk_full)
    assert not bench.plant.state().forced


def test_a_grid_target_that_may_stand_for_ever_never_asks_for_export(site):
    bench = site(lambda _: -2000, battery="victron-ess")
    with bench.start() as loop:
        assert bench.run(loop, 50).is_steering
        assert bench.plant.battery.order.watts == 1


@pytest.mark.parametrize(("outage_s", "is_freed"), [(0.5, True), (60, False)])
def test_a_stop_tries_twice_and_then_leaves_the_record_for_release(site, outage_s, is_freed):
    bench = site(battery="victron-ess")
    with bench.start() as loop:
        bench.run(loop, 2)
        bench.plant.inject(Fault.UNPLUGGED, outage_s)
    assert (loop.hand_back_fault is None) == is_freed
    assert bench.plant.state().forced == (bench.state.path / PENDING_FILE).exists() != is_freed


def test_a_bug_in_a_tick_still_hands_back(site):
    bench = site(battery="victron-ess")
    with pytest.raises(ZeroDivisionError), bench.start() as loop:
        bench.run(loop, 2)[1 // 0]
    assert not bench.plant.state().forced


@pytest.mark.parametrize("battery", RUN_BY_DEFAULT)
def test_a_dead_gateway_does_no_harm_for_48_hours(site, battery):
    """At worst the battery does what it would by itself: it never feeds the grid, and no order stands on it."""
    bench = site(lambda at_s: 600 if at_s < 3 else 2600 if at_s < 25 else 150, battery=battery)
    crash(bench)
    bench.clock.sleep(120)
    soon = bench.plant.state()
    # The 2 kW that it was giving go on until its timeout, and for some seconds of lag and ramp.
    assert soon.battery_export_kwh < 2 * ((bench.config.battery.profile.timeout_s or 0) + 10) / 3600
    order = bench.plant.battery.order
    assert order is None or (order.is_grid_target and order.watts > 0)
    bench.clock.sleep(48 * 3600)
    later = bench.plant.state()
    assert later.battery_export_kwh == pytest.approx(soon.battery_export_kwh, abs=1e-6)
    assert later.soc_percent >= 5 - 1e-6
