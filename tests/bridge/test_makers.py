"""What is particular to each maker's device."""

import pytest

from firmware_bridge.devices import Control
from firmware_bridge.errors import HandBackError, NotReadyError, RefusedError
from firmware_bridge.modbus import ModbusLink
from firmware_bridge.profiles import BatteryProfile, parse_profile
from sim.plant import Fault, Hardware
from sim.plant.batteries import FroniusGen24, MarstekVenusV3


@pytest.fixture
def sent(monkeypatch):
    """Each Modbus write, as its function, its address and its words."""
    requests, write = [], ModbusLink.write

    def record(link, unit, address, words, function):
        requests.append((function if len(words) == 1 else 16, address, list(words)))
        write(link, unit, address, words, function)

    monkeypatch.setattr(ModbusLink, "write", record)
    return requests


MINUS_1000 = [0xFFFF, 0xFC18]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("sma-sunny-island", [(16, 40149, [*MINUS_1000, 0, 802])]),
        ("solax-hybrid", [(16, 0x7C, [4, 1, *[0] * 10, 30, *MINUS_1000[::-1]])]),
        ("solax-hybrid-vpp", [(16, 0xA0, [4, *MINUS_1000[::-1], 30, 0xA0])]),
        ("solis-hybrid", [(16, 44100, [1, 1, 0, 0xFFFF, 0xFFFF]), (16, 44105, [2, 0, 100, 0, 0, 100, 0, 0])]),
        ("alphaess-smile", [(16, 0x880, [1, 0, 31000, 0, 32000, 2, 255, 0, 120])]),
        ("deye-hybrid", [(16, 1109, [0x10000 - 400])]),
        ("fox-ess-h1", [(6, 44002, MINUS_1000[1:])]),
        ("fox-ess-h3-smart", [(16, 46003, MINUS_1000)]),
        ("goodwe-et", [(16, 47511, [11, 1000])]),
        ("sigenergy-sigenstor", [(16, 40032, [0, 1000]), (6, 40031, [4])]),
        ("growatt-vpp", [(6, 30408, [2]), (6, 30409, [40]), (6, 30407, [1])]),
        ("huawei-luna2000", [(16, 47247, [0, 1000]), (6, 47083, [2]), (6, 47100, [1])]),
    ],
)
def test_the_words_that_charge_at_1000_w_are_those_in_the_sources(make_site, sent, name, command):
    site = make_site(battery=name, inverter_efficiency=1.0)
    site.battery_profile = site.battery_profile.model_copy(update={"inverter_efficiency": 1.0})
    battery = site.open_battery()
    battery.read()
    battery.take_control()
    sent.clear()
    battery.command(1000)
    assert sent == command


@pytest.mark.parametrize(
    ("name", "mode"), [("marstek-venus-v3", 0), ("marstek-venus-v3", 1), ("marstek-venus-v3-ai", 2)]
)
def test_a_marstek_v3_leaves_remote_control_in_its_owners_mode(make_site, name, mode):
    site = make_site(battery=name, emulators={"battery": MarstekVenusV3(Hardware(), mode)})
    _, settings = site.steered_battery(1000)
    site.open_battery().hand_back(settings)
    assert (site.plant.battery.holding[42000], site.plant.battery.work_mode) == (0x55BB, mode)


@pytest.mark.parametrize(
    "name", ["victron-ess", "sungrow-sh", "growatt-vpp", "huawei-luna2000", "zendure-solarflow-ac"]
)
def test_a_devices_own_floor_is_reported_and_allows_no_discharge(make_site, name):
    site = make_site(battery=name, own_min_soc_percent=40, soc_percent=41, load_w=2000.0)
    battery = site.open_battery()
    reading = battery.read()
    assert (reading.soc_percent, reading.min_soc_percent) == pytest.approx((41, 40), abs=0.1)
    assert reading.max_discharge_w != 0
    site.clock.sleep(600)
    assert battery.read().max_discharge_w == 0


def test_a_victron_setting_that_changes_while_it_is_steered_is_named(make_site):
    site = make_site(battery="victron-ess")
    battery, _ = site.steered_battery(500)
    site.plant.battery.holding[2900] = 9
    assert site.steer(battery, 500).control == Control.LOST
    with pytest.raises(NotReadyError, match="keep batteries charged"):
        battery.take_control()


@pytest.mark.parametrize(
    ("name", "table", "address", "states", "field"),
    [
        ("victron-ess", "holding", 2900, (6, 7, 8, 12), "calibrating"),
        ("sungrow-sh", "input", 12999, (0x0400, 0x4001), "calibrating"),
        ("sungrow-sh", "input", 12999, (0x1000, 0x0041, 0x0014), "grid_down"),
    ],
)
def test_each_state_is_understood(make_site, name, table, address, states, field):
    site = make_site(battery=name)
    site.plant.inject(Fault.FROZEN)
    assert not getattr(site.open_battery().read(), field)
    for state in states:
        getattr(site.plant.battery, table)[address] = state
        assert getattr(site.open_battery().read(), field), state


def test_a_sungrows_caps_and_ceiling_are_its_limits(make_site):
    site = make_site(battery="sungrow-sh")
    site.plant.battery.holding.update({33046: 96, 33047: 50})
    reading = site.open_battery().read()
    assert (reading.max_charge_w, reading.max_discharge_w) == pytest.approx((1000, 480))
    site = make_site(battery="sungrow-sh", soc_percent=90)
    site.plant.battery.holding[13057] = 900
    assert site.open_battery().read().max_charge_w == 0


def test_a_sungrow_that_an_aggregator_has_taken_over_is_left_to_it(make_site):
    site = make_site(battery="sungrow-sh")
    battery, settings = site.steered_battery(500)
    site.plant.battery.holding[13049] = 4
    assert battery.read().control == Control.OVERWRITTEN
    writes = site.plant.writes
    battery.hand_back(settings)
    assert site.plant.writes == writes


def test_a_fronius_that_may_not_charge_from_the_grid_is_still_steered(make_site):
    site = make_site(battery="fronius-gen24", solar_w=480.0)
    site.plant.battery.may_charge_from_grid = False
    battery, settings = site.steered_battery(-700)
    reading = battery.read()
    assert (reading.power_w, reading.max_charge_w) == pytest.approx((-700, 500), abs=2)
    assert reading.control == Control.HELD
    assert "allow charging from the grid" in reading.warnings[0]
    battery.hand_back(settings)
    assert not site.plant.state().forced


def test_a_verto_has_a_third_string(make_site):
    site = make_site(battery="fronius-gen24", solar_w=900.0, emulators={"battery": FroniusGen24(Hardware(), strings=3)})
    reading = site.steered_battery(-700)[0].read()
    assert (reading.power_w, reading.solar_w) == pytest.approx((-700, 900), abs=2)


def test_a_fronius_without_a_battery_gives_no_reading_of_its_strings_as_one(make_site):
    site = make_site(battery="fronius-gen24")
    site.plant.battery.holding[40345] = 0
    with pytest.raises(NotReadyError, match="no battery"):
        site.open_battery().read()


def test_a_refused_write_is_named_with_what_to_set(make_site):
    site = make_site(battery="sungrow-sh")
    site.plant.battery.in_flash -= {13049}
    with pytest.raises(RefusedError, match="cannot set mode") as failure:
        site.open_battery().take_control()
    assert site.battery_profile.setup in failure.value.causes


def test_a_sleeping_sma_is_empty_and_at_rest(make_site):
    site = make_site(battery="sma-sunny-island")
    site.plant.inject(Fault.SENTINELS)
    reading = site.open_battery().read()
    assert (reading.power_w, reading.soc_percent) == (0, 0)


def test_an_sma_that_refuses_its_hand_back_is_not_taken_for_free(make_site):
    site = make_site(battery="sma-sunny-island")
    battery, settings = site.steered_battery(1000)
    site.plant.battery.volatile = frozenset()
    with pytest.raises(HandBackError, match="control"):
        battery.hand_back(settings)


def test_a_deye_gets_a_1_before_a_0_once(make_site, sent):
    site = make_site(battery="deye-hybrid")
    battery, _ = site.steered_battery(1000)
    sent.clear()
    site.steer(battery, 0, seconds=4)
    assert [words for _, address, words in sent if address == 1109] == [[1], [0]]


@pytest.mark.parametrize("name", ["fox-ess-h1", "fox-ess-h1-g2", "fox-ess-h1-rs485", "fox-ess-h3", "fox-ess-h3-smart"])
def test_a_fox_passes_its_solar_through(make_site, name):
    site = make_site(battery=name, solar_w=3000.0)
    site.steered_battery(500)
    assert site.plant.state().battery_w == pytest.approx(500, abs=15)


def test_a_sigenergy_without_a_record_has_its_limits_lifted(make_site):
    site = make_site(battery="sigenergy-sigenstor")
    site.steered_battery(300)
    site.open_battery().hand_back({})
    assert site.plant.battery.holding.number(40032, "I") == 2400


def test_a_huawei_gets_a_command_every_20_s_and_a_stop_at_once(make_site, sent):
    site = make_site(battery="huawei-luna2000")
    battery = site.open_battery()
    battery.read()
    assert site.clock.monotonic() >= 1  # It is deaf just after connecting.
    battery.take_control()
    for second in range(50):
        battery.command(-500 - 10 * second)
        site.tick()
    assert [address for _, address, _ in sent].count(47100) == 3
    battery.command(0)
    assert site.plant.battery.order.watts == 0


def test_a_zendure_keeps_commands_out_of_flash_and_gets_its_owners_limits_back(make_site):
    site = make_site(battery="zendure-solarflow-ac")
    device = site.plant.battery
    device.flash = device.flash | {device.OUTPUT: 150}
    device.reset_registers()
    battery, settings = site.steered_battery(800)
    site.plant.inject(Fault.DROPS_CONTROL)
    site.steer(battery, -300)
    battery.hand_back(settings)
    assert (dict(device.holding), site.plant.flash_writes) == ({0: 2, 1: 0, 2: 150, 3: 0}, {})
    site.steered_battery(800)
    site.open_battery().hand_back({})
    assert device.order.watts == 0


def test_restore_needs_no_value_and_then_leaves_an_unknown_setting_alone(make_site):
    site = make_site(battery="fronius-gen24")
    site.plant.battery.holding[40358] = 3600
    text = 'extends = "fronius-gen24"\nhand_back = [{to = "mode", value = 0}, {to = "revert_s", restore = true}]'
    site.battery_profile = parse_profile(BatteryProfile, "mine.toml", text)
    battery, settings = site.steered_battery(500)
    site.open_battery().hand_back({})
    assert site.plant.battery.holding[40358] == 120
    battery.hand_back(settings)
    assert site.plant.battery.holding[40358] == 3600


def test_a_device_that_refuses_a_read_across_a_gap_is_read_in_pieces(make_site):
    site = make_site(battery="solis-hybrid")
    del site.plant.battery.input[33137]
    assert site.open_battery().read().soc_percent == 50


@pytest.mark.parametrize(
    ("meter", "battery"),
    [
        *[(name, name) for name in ("alphaess-smile", "deye-hybrid", "fox-ess-h3", "goodwe-et", "growatt-vpp")],
        *[(name, name) for name in ("sigenergy-sigenstor", "solax-hybrid", "solis-hybrid", "sonnen-batterie")],
        ("sma-inverter", "sma-sunny-island"),
        ("huawei-sun2000", "huawei-luna2000"),
    ],
)
def test_an_inverter_is_meter_and_battery_at_one_address(make_site, meter, battery):
    site = make_site(meter, battery, one_bus=True)
    site.steered_battery(1000)
    assert site.open_meter().read().power_w == pytest.approx(1800, abs=30)


@pytest.mark.parametrize(("setpoint_w", "violations"), [(100, 0), (4000, 1)])
def test_a_fox_judges_a_command_by_the_sun_that_was_read(make_site, setpoint_w, violations):
    site = make_site(battery="fox-ess-h3")
    battery, _ = site.steered_battery(0)
    site.plant.inject(Fault.SUN, amount=8000)
    site.tick()
    battery.command(setpoint_w)
    assert site.plant.violations["over-rating"] == violations
