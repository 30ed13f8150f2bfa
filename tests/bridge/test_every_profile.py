"""The whole service, on every built-in profile and on technicians' own."""

from pathlib import Path

import pytest

from controller.service.handover import PENDING_FILE, ControlHandover
from controller.service.state_dir import StateDir
from firmware_bridge.bridge import Bridge
from firmware_bridge.errors import SetupError
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile
from sim.loop.bench import open_bench
from sim.plant import Hardware, Home, Plant, SimulatedClock, catalogue
from sim.plant.batteries import KostalPlenticore

HARDWARE = Hardware(lag_s=3, charge_window_percent=(10, 95))
TABLES = {"privacy": {"policy": "best-effort"}}
RECORDS = Path(__file__).parent / "records-0.2.0"
PAIRS = [("eastron-sdm630", name) for name in catalogue.BATTERIES] + [
    (name, "kostal-plenticore") for name in catalogue.METERS if name != "eastron-sdm630"
]


def own_copy(kind, name, folder):
    """The profile as a technician's file, changed enough that no emulator knows it."""
    text = load_profile(kind, name).text
    (folder / name).with_suffix(".toml").write_text(text if "baud =" in text else f"baud = 4800\n{text}")
    return str((folder / name).with_suffix(".toml"))


def grid_w(bench, loop, seconds):
    return [bench.plant.state().grid_w for _ in bench.ticks(loop, seconds)]


def hide_a_step_then_stop_then_die(folder, meter, battery):
    home = Home(lambda at_s: 600 + at_s % 3 + 1500 * (at_s >= 33 and at_s < 200))
    with open_bench(home, HARDWARE, folder / "state", meter=meter, battery=battery, tables=TABLES) as bench:
        plant, profile = bench.plant, bench.config.battery.profile
        with bench.start() as loop:
            grid_w(bench, loop, 32)
            assert plant.state().forced
            # Each slow sample and each slow command delays it once.
            grid_w(bench, loop, 12 + 2 * plant.meter_period_s + profile.command_period_s)
            assert max(abs(watts - 600) for watts in grid_w(bench, loop, 15)) < 0.2 * 1500
        bench.clock.sleep(61)  # A Kostal rests until its timeout.
        assert not plant.state().forced
        assert not (bench.state.path / PENDING_FILE).exists()

        grid_w(bench, bench.start(), 30)
        assert plant.state().forced
        bench.clock.sleep(1.1 * (profile.timeout_s or 0) + 180)
        soon = plant.state()
        if not profile.risks.get("stuck-setpoint"):
            assert plant.battery.order is None or (plant.battery.order.is_grid_target and plant.battery.order.watts > 0)
        return bench, soon


@pytest.mark.parametrize(("meter", "battery"), PAIRS)
def test_take_control_hide_a_step_hand_back_and_leave_a_dead_gateway_for_48_hours(tmp_path, meter, battery):
    bench, soon = hide_a_step_then_stop_then_die(tmp_path, meter, battery)
    plant, profile = bench.plant, bench.config.battery.profile
    if meter != "eastron-sdm630":  # What a dead gateway leaves behind does not depend on the meter.
        return
    bench.clock.sleep(48 * 3600)
    if "stuck-setpoint" not in profile.risks:
        assert plant.state().battery_export_kwh - soon.battery_export_kwh < 0.001
    elif not battery.startswith("solax"):  # The risk is named only where it is real.
        assert plant.state().forced
    ControlHandover(bench.state, bench.bridge, None).hand_back()
    bench.clock.sleep(61)
    assert not plant.state().forced
    assert not plant.violations


@pytest.mark.parametrize("name", catalogue.BATTERIES)
def test_the_plant_serves_a_technicians_battery_from_its_text(tmp_path, name):
    bench, _ = hide_a_step_then_stop_then_die(tmp_path, "eastron-sdm630", own_copy(BatteryProfile, name, tmp_path))
    assert "Profile" in type(bench.plant.battery).__name__


@pytest.mark.parametrize("name", [*catalogue.METERS, "http"])
@pytest.mark.parametrize("load_w", [1230.0, -1230.0])
def test_the_plant_serves_a_technicians_meter_from_its_text(make_site, tmp_path, name, load_w):
    site = make_site(own_copy(MeterProfile, name, tmp_path), load_w=load_w, max_charge_w=0.0, max_discharge_w=0.0)
    assert site.watch(site.open_meter(), 11)[-1].power_w == pytest.approx(load_w, abs=2)


def test_a_profile_that_only_changes_the_pace_is_tried_against_the_real_devices_emulator(tmp_path):
    (tmp_path / "slow.toml").write_text('extends = "kostal-plenticore"\nreply_timeout_s = 4')
    assert catalogue.BATTERIES[str(tmp_path / "slow.toml")] is KostalPlenticore


def test_a_profile_that_cannot_show_export_is_refused_by_the_plant(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "victron-gx"\nread = {power_w = "abs(l1)", phases_w = []}')
    with pytest.raises(SetupError, match="both import and export"):
        Plant(Home(lambda _: 0.0), SimulatedClock(), str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("path", sorted(RECORDS.iterdir()), ids=lambda path: path.stem)
def test_a_record_that_release_0_2_0_wrote_is_handed_back(make_site, tmp_path, path):
    site = make_site(battery=path.stem)
    site.steered_battery(1000)
    (tmp_path / PENDING_FILE).write_bytes(path.read_bytes())
    ControlHandover(StateDir(tmp_path), site.bridge, None).hand_back()
    site.clock.sleep(61)
    assert not site.plant.state().forced
    assert not (tmp_path / PENDING_FILE).exists()


def test_an_mqtt_profile_of_release_0_2_0_has_the_usual_messages(tmp_path):
    text = 'kind = "battery"\ntitle = "Mine"\nprotocol = "mqtt"\ntakes = "battery-power"\nside = "ac"\ntimeout_s = 9'
    (tmp_path / "mine.toml").write_text(text)
    profile = load_profile(BatteryProfile, "mine.toml", tmp_path)
    assert (profile.read, profile.timeout_s) == (load_profile(BatteryProfile, "mqtt").read, 9)
    Bridge().battery(profile, "mqtt://broker.invalid/battery")


def test_the_status_tells_of_a_write_that_the_battery_refused(tmp_path):
    with open_bench(Home(lambda _: 600.0), HARDWARE, tmp_path, battery="fronius-gen24") as bench, bench.start() as loop:
        bench.plant.battery.may_charge_from_grid = False
        *_, status = bench.ticks(loop, 5)
        assert "allow charging from the grid" in " ".join(status.warnings)
