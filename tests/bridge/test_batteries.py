import json
from collections import Counter
from contextlib import suppress

import pytest

from firmware_bridge.devices import Control, Storage
from firmware_bridge.errors import BudgetError, DeviceError, HandBackError, LinkError, NotReadyError, ReadingError
from firmware_bridge.profiles import BatteryProfile, load_profile, parse_profile
from sim.plant import Fault, Hardware, catalogue
from sim.plant.batteries import FroniusGen24, KostalBigEndian

BATTERIES = sorted(catalogue.BATTERIES)
WITH_TIMEOUT = [name for name in BATTERIES if load_profile(BatteryProfile, name).timeout_s]
RUN_BY_DEFAULT = [name for name in BATTERIES if not load_profile(BatteryProfile, name).risks]
every_battery = pytest.mark.parametrize("name", BATTERIES)
OFF_GRID_TELLERS = ("alphaess", "goodwe", "growatt", "huawei", "sigenergy", "sonnen")
STEP_W = {"growatt-vpp": 28, "solis-hybrid": 6, "sunsynk-hybrid": 6}
"""What their registers cannot resolve."""


def lose(_):
    raise LinkError("lost")


def batteries_but(*makers):
    return pytest.mark.parametrize("name", [name for name in BATTERIES if not name.startswith(makers)])


@every_battery
@pytest.mark.parametrize("wiring", ["tcp", "rtu-tcp", "pty"])
def test_take_control_steer_both_ways_and_hand_back(make_site, name, wiring):
    site = make_site(battery=name, wiring=wiring, load_w=2000.0)
    battery = site.open_battery()
    assert battery.read().control == Control.FREE
    settings = json.loads(json.dumps(battery.owner_settings()))
    assert site.plant.writes == 0
    battery.take_control()
    for power_w in (1200, -900, 0):
        reading = site.steer(battery, power_w + (2000 if site.battery_profile.takes == "grid-target" else 0))
        assert site.plant.state().battery_w == pytest.approx(power_w, abs=STEP_W.get(name, 2))
        assert reading.power_w == pytest.approx(power_w, abs=STEP_W.get(name, 2))
        assert reading.soc_percent == pytest.approx(site.plant.state().soc_percent, abs=0.6)
        assert reading.control == Control.HELD
    battery.hand_back(settings)
    site.clock.sleep(70)
    assert not site.plant.state().forced
    assert site.plant.state().battery_w == pytest.approx(-2000)
    assert not site.plant.violations


@every_battery
def test_fault_15_another_process_restores_the_owners_settings(make_site, name):
    site = make_site(battery=name)
    device = site.plant.battery
    owners = {
        "fronius-gen24": {40358: 3600},
        "marstek-venus": {43000: 2},
        "growatt-vpp": {30100: 0, 30410: 0},
        "huawei-luna2000": {47087: 0, 47246: 1},
        "sigenergy-sigenstor": {40032: 0, 40033: 2000},
        "sessy": {0: 2},  # ROI
        "sonnen-batterie": {0: 10},  # time of use
    }.get(name, {})
    device.holding.update(owners)
    _, settings = site.steered_battery(1000)
    assert not owners or any(device.holding[address] != value for address, value in owners.items())

    profile = parse_profile(BatteryProfile, name, site.battery_profile.text)
    site.bridge.battery(profile, site.rig.battery_url).hand_back(settings)  # Its budget refuses everything.
    site.clock.sleep(70)
    assert not site.plant.state().forced
    assert all(device.holding[address] == value for address, value in owners.items())


@batteries_but("zendure")
def test_hand_back_needs_no_record_and_writes_nothing_the_second_time_unless_it_cannot_tell(make_site, name):
    site = make_site(battery=name)
    site.steered_battery(1000)
    site.open_battery().hand_back({})
    writes = site.plant.writes
    site.open_battery().hand_back({})
    site.clock.sleep(70)
    assert (site.plant.writes == writes) != name.startswith(("marstek", "sma", "solax"))
    assert not site.plant.state().forced


def test_hand_back_after_the_device_left_remote_control_still_restores_its_work_mode(make_site):
    site = make_site(battery="marstek-venus")
    battery, settings = site.steered_battery(1000)
    site.plant.inject(Fault.DROPS_CONTROL)
    battery.hand_back(settings)
    assert not site.plant.state().forced


@every_battery
def test_hand_back_fails_loudly_while_the_battery_is_unreachable(make_site, name):
    site = make_site(battery=name)
    battery, settings = site.steered_battery(1000)
    site.plant.inject(Fault.UNPLUGGED, 5)
    with pytest.raises(LinkError):
        battery.hand_back(settings)
    site.clock.sleep(5)
    battery.hand_back(settings)
    site.clock.sleep(70)
    assert not site.plant.state().forced


@batteries_but("sma")  # Nothing on it tells.
def test_fault_18_hand_back_is_verified_on_the_device(make_site, name):
    site = make_site(battery=name)
    battery, settings = site.steered_battery(1000)
    site.steer(battery, 1000)
    site.plant.inject(Fault.IGNORES_WRITES)
    with pytest.raises(HandBackError):
        battery.hand_back(settings)


@every_battery
def test_a_hand_back_that_is_cut_off_at_any_write_is_finished_by_the_next(make_site, monkeypatch, name):
    for answered in range(7):
        site = make_site(battery=name)
        battery, settings = site.steered_battery(1000)
        points = battery._points
        writes = iter([points.write] * answered)
        with monkeypatch.context() as patch, suppress(LinkError):
            patch.setattr(points, "write", lambda values, writes=writes: next(writes, lose)(values))
            battery.hand_back(settings)
        battery.hand_back(settings)
        assert site.open_battery().owner_settings() == settings
        site.clock.sleep(61)
        assert not site.plant.state().forced


def test_hand_back_does_not_trust_a_read_back_that_may_be_cached(make_site):
    site = make_site(battery="victron-ess")
    battery, settings = site.steered_battery(1000)
    site.plant.battery.holding[2717] = 0  # What it read before; the order still stands.
    battery.hand_back(settings)
    assert not site.plant.state().forced


def test_the_first_command_is_sent_even_if_the_register_already_holds_it(make_site):
    site = make_site()
    battery = site.open_battery()
    battery.take_control()
    battery.command(0)
    assert site.plant.state().forced


def test_hand_back_frees_the_battery_even_while_a_scale_factor_is_missing(make_site):
    site = make_site(battery="fronius-gen24")
    _, settings = site.steered_battery(1000)
    site.plant.battery.holding[40368] = 0x8000
    with pytest.raises(HandBackError, match="charge_rate"):
        site.open_battery().hand_back(settings)
    assert not site.plant.state().forced


def test_no_command_follows_a_hand_back(make_site):
    battery, settings = make_site().steered_battery(1000)
    battery.hand_back(settings)
    with pytest.raises(NotReadyError):
        battery.command(1000)


def test_a_slow_battery_is_given_time_to_confirm_a_hand_back(make_site):
    site = make_site(battery="victron-ess")
    battery, settings = site.steered_battery(1000)
    site.plant.inject(Fault.IGNORES_WRITES)
    began_s = site.clock.monotonic()
    with pytest.raises(HandBackError):
        battery.hand_back(settings)
    assert site.clock.monotonic() - began_s >= 2


def test_an_owners_setting_that_cannot_be_read_is_not_guessed(make_site):
    site = make_site(battery="fronius-gen24")
    site.plant.battery.holding[40358] = 0xFFFF
    with pytest.raises(ReadingError, match="revert_s"):
        site.open_battery().owner_settings()


def test_hand_back_goes_on_after_a_refused_write(make_site):
    site = make_site(battery="sungrow-sh")
    battery, settings = site.steered_battery(1000)
    site.plant.battery.in_flash -= {13050}
    with pytest.raises(HandBackError, match="direction"):
        battery.hand_back(settings)
    assert not site.plant.state().forced


@pytest.mark.parametrize("name", WITH_TIMEOUT)
@pytest.mark.parametrize("overshoot", [0.7, 1.35])
def test_fault_14_and_16_the_timer_is_armed_and_refreshed_though_it_is_inexact(make_site, name, overshoot):
    site = make_site(battery=name, timeout_overshoot=overshoot)
    timeout_s = site.battery_profile.timeout_s
    battery, _ = site.steered_battery(-500)
    for _ in range(int(2 * timeout_s)):
        assert site.steer(battery, -500, seconds=1).power_w == pytest.approx(-500, abs=STEP_W.get(name, 2))
    site.clock.sleep(timeout_s * overshoot + 1)
    assert not site.plant.state().forced


@pytest.mark.parametrize("name", RUN_BY_DEFAULT)
def test_a_dead_gateway_leaves_no_export(make_site, name):
    site = make_site(battery=name, load_w=300.0)
    site.steered_battery(-2500)
    site.clock.sleep(2 * 3600)
    state = site.plant.state()
    assert state.battery_export_kwh < 2.2 * 70 / 3600
    assert 0 <= state.grid_w <= 1
    assert not site.plant.violations


@batteries_but("sma")
@pytest.mark.parametrize("fault", [Fault.DROPS_CONTROL, Fault.REBOOT])
def test_fault_19_lost_control_is_seen_and_can_be_taken_again(make_site, name, fault):
    site = make_site(battery=name)
    battery, _ = site.steered_battery(1000)
    site.steer(battery, 1000, seconds=12)
    site.plant.inject(fault, 6, device="battery")
    site.clock.sleep(15)
    assert battery.read().control == Control.LOST
    battery.take_control()
    assert site.steer(battery, 1000).control == Control.HELD
    assert site.plant.state().battery_w > 0


@batteries_but("sma", "solax", "sessy", "sonnen")  # Their setpoints do not read back, so only their power tells.
def test_fault_20_a_second_controller_is_seen(make_site, name):
    site = make_site(battery=name)
    battery, _ = site.steered_battery(500)
    site.plant.inject(Fault.SECOND_CONTROLLER)
    assert Control.OVERWRITTEN in [site.steer(battery, 500, seconds=1).control for _ in range(3)]


def test_a_read_back_that_lags_is_no_second_controller(make_site):
    site = make_site(battery="victron-ess")
    battery, _ = site.steered_battery(500)
    site.plant.inject(Fault.IGNORES_WRITES)
    assert site.steer(battery, 900, seconds=3).control == Control.HELD
    assert site.steer(battery, 900, seconds=3).control != Control.HELD


@every_battery
def test_fault_21_every_flash_write_is_budgeted_and_a_steady_command_adds_only_keep_alives(make_site, name):
    site = make_site(battery=name)
    spent = Counter()
    battery, _ = site.steered_battery(1000, budget=lambda *write: not spent.update([write]))
    before = spent.copy()
    battery.take_control()
    assert Storage.STORED not in [storage for _, storage in spent - before]
    site.steer(battery, 1000, seconds=2)
    settled = spent.copy()
    site.steer(battery, 1000, seconds=125)
    assert max((spent - settled).values(), default=0) <= 2
    words = {name: getattr(point, "size", 1) for name, point in site.battery_profile.points.items()}
    budgeted_words = sum(count * words[name] for (name, _), count in spent.items() if name != "password")
    assert budgeted_words == site.plant.flash_writes.total()


def test_fault_21_a_refused_budget_sends_nothing_but_hand_back_is_exempt(make_site):
    site = make_site(battery="sungrow-sh")
    allowed = {"mode", "direction", "power"}
    battery, settings = site.steered_battery(1000, budget=lambda register, _: register in allowed)
    allowed.remove("direction")
    writes = site.plant.writes
    with pytest.raises(BudgetError, match="direction"):
        battery.command(-2000)
    assert site.plant.writes == writes
    battery.hand_back(settings)
    assert not site.plant.state().forced


def test_a_sungrow_that_turns_round_is_never_asked_for_more_than_its_rating_on_the_way(make_site):
    site = make_site(battery="sungrow-sh")
    battery, _ = site.steered_battery(10)
    for setpoint_w in (-2500, 2500, -10, -2500, 10):
        assert site.steer(battery, setpoint_w).power_w == pytest.approx(setpoint_w, abs=5)
    assert not site.plant.violations


def test_fault_01_sungrow_direction_does_not_rest_on_the_register_that_lost_its_sign(make_site):
    site = make_site(battery="sungrow-sh")
    battery, _ = site.steered_battery(1000)
    unsigned = site.plant.battery.input[13021]
    assert battery.read().power_w > 0
    assert site.steer(battery, -1000).power_w < 0
    assert unsigned > 0 < site.plant.battery.input[13021] < 0x8000


@batteries_but("sma")
def test_fault_03_battery_sentinels_are_rejected(make_site, name):
    site = make_site(battery=name)
    site.plant.inject(Fault.SENTINELS)
    with pytest.raises(ReadingError, match="no value"):
        site.open_battery().read()


@pytest.mark.parametrize(
    ("fault", "field", "expected", "tellers"),
    [
        (Fault.POWER_CUT, "grid_down", True, ("kostal", "victron", "sungrow", "marstek", *OFF_GRID_TELLERS)),
        (Fault.CALIBRATION, "calibrating", True, ("kostal", "victron", "sungrow", "fronius", "zendure")),
        (Fault.DERATING, "max_charge_w", pytest.approx(1250, abs=55), ("kostal", "sungrow")),
        (Fault.DERATING, "max_discharge_w", pytest.approx(1250, abs=55), ("kostal", "sungrow")),
    ],
)
def test_conditions_are_reported_where_a_device_tells(make_site, fault, field, expected, tellers):
    for name in (name for name in BATTERIES if name.startswith(tellers)):
        site = make_site(battery=name)
        battery = site.open_battery()
        assert getattr(battery.read(), field) != expected
        site.plant.inject(fault)
        site.clock.sleep(6)
        assert getattr(battery.read(), field) == expected, name


@every_battery
def test_solar_is_reported_by_hybrids(make_site, name):
    reading = make_site(battery=name, solar_w=3000.0).open_battery().read()
    assert reading.solar_w == (None if name.startswith(("marstek", "sma", "sessy", "zendure")) else pytest.approx(3000))


@pytest.mark.parametrize(
    ("name", "address", "value", "advice"),
    [
        ("kostal-plenticore", 1080, 0, "battery management to external"),
        ("victron-ess", 5400, 1, "Dynamic ESS"),
        ("victron-ess", 5423, 1, "Dynamic ESS"),
        ("victron-ess", 2900, 9, "keep batteries charged"),
        ("sungrow-sh", 13049, 4, "aggregator"),
        ("sungrow-sh", 13049, 3, "aggregator"),
        ("deye-hybrid", 0, 3, "three-phase"),
        ("deye-hybrid", 1100, 1, "another controller"),
        ("fox-ess-h3", 44000, 1, "strategy period"),
        ("goodwe-et", 47511, 11, "another controller"),
        ("huawei-luna2000", 47100, 1, "another controller"),
        ("sigenergy-sigenstor", 40029, 1, "another controller"),
        ("solis-hybrid", 44100, 1, "another controller"),
        ("sessy", 0, 1, "another controller"),
        ("sonnen-batterie", 0, 1, "another controller"),
        ("victron-ess", 2902, 3, "ESS mode"),
        ("fronius-gen24", 40345, 0, "no battery"),
    ],
)
def test_a_device_that_is_not_set_up_is_never_written(make_site, name, address, value, advice):
    site = make_site(battery=name)
    site.plant.battery.holding[address] = value
    battery = site.open_battery()
    for attempt in (battery.owner_settings, battery.take_control):
        with pytest.raises(NotReadyError, match=advice):
            attempt()
    with pytest.raises(NotReadyError):
        battery.command(100)
    assert site.plant.writes == 0


def test_a_kostal_in_the_other_word_order_is_never_written(make_site):
    battery = make_site(emulators={"battery": KostalBigEndian(Hardware())}).open_battery()
    with pytest.raises(NotReadyError, match="kostal-plenticore-big-endian"):
        battery.take_control()


def test_older_firmware_may_lack_optional_registers(make_site):
    site = make_site(battery="victron-ess")
    del site.plant.battery.holding[5400], site.plant.battery.holding[850]
    battery, _ = site.steered_battery(1000)
    assert battery.read().power_w == pytest.approx(200, abs=1)


def test_fronius_models_are_found_again_after_they_move(make_site):
    site = make_site(battery="fronius-gen24")
    battery, _ = site.steered_battery(1000)
    site.plant.inject(Fault.REBOOT, 5)
    with pytest.raises(LinkError):
        battery.read()
    site.plant.battery = FroniusGen24(Hardware(), inverter_model=(113, 60))
    site.clock.sleep(5)
    battery.take_control()
    assert site.steer(battery, -700).power_w == pytest.approx(-700, abs=2)


@pytest.mark.parametrize("setpoint_w", [float("nan"), float("inf"), 1e6])
def test_an_absurd_setpoint_is_never_sent(make_site, setpoint_w):
    site = make_site()
    battery = site.open_battery()
    battery.take_control()
    with pytest.raises(ValueError, match="plausible"):
        battery.command(setpoint_w)
    assert site.plant.writes == 0


def test_a_value_never_wraps_around_in_its_register(make_site):
    site = make_site()
    narrow = parse_profile(BatteryProfile, "x.toml", 'extends = "kostal-plenticore"\nregisters.setpoint.type = "u16"')
    battery = site.bridge.battery(narrow, site.rig.battery_url)
    battery.take_control()
    with pytest.raises(DeviceError, match="does not fit"):
        battery.command(1000)
    assert site.plant.writes == 0


@pytest.mark.parametrize("name", BATTERIES)
def test_a_battery_that_only_rested_is_handed_back_at_the_first_attempt(make_site, name):
    site = make_site(battery=name)
    battery, settings = site.steered_battery(0)
    battery.hand_back(settings)
    site.clock.sleep(61)
    assert not site.plant.state().forced
