import random
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from firmware_bridge.address import Line, NetworkAddress, SerialAddress, parse_address
from firmware_bridge.errors import DeviceError, SetupError
from firmware_bridge.formula import Formula
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile, parse_profile, profile_names
from sim.plant.catalogue import BATTERIES, METERS

MANUAL = (Path(__file__).parents[2] / "docs/devices.md").read_text()
RISKS_BY_MAKER = {
    ("alphaess", "deye", "fronius", "huawei", "sungrow", "sunsynk"): ["flash-wear"],
    ("growatt", "sma", "solax", "zendure"): ["stuck-setpoint"],
    ("goodwe", "marstek", "sessy", "sigenergy", "sonnen"): ["flash-wear", "stuck-setpoint"],
    ("fox", "kostal", "solax-hybrid-vpp", "solis", "victron"): [],
}
GENERAL = ("http", "mqtt", "tasmota-mqtt")
KOSTAL = 'extends = "kostal-plenticore"\n'


@pytest.mark.parametrize(("kind", "emulators"), [(MeterProfile, METERS), (BatteryProfile, BATTERIES)])
def test_every_profile_has_sources_and_an_emulator(kind, emulators):
    assert profile_names(kind) == sorted([*emulators, *(name for name in GENERAL if name in profile_names(kind))])
    for name in profile_names(kind):
        profile = load_profile(kind, name)
        assert profile.sources or name in GENERAL
        assert profile.setup


def test_risks_follow_from_the_facts():
    assert {name: sorted(load_profile(BatteryProfile, name).risks) for name in BATTERIES} == {
        name: risks for makers, risks in RISKS_BY_MAKER.items() for name in BATTERIES if name.startswith(makers)
    }


def test_the_catalogue_loads_without_pymodbus():
    code = "import sys, firmware_bridge.profiles; sys.exit(bool({'pymodbus', 'serial', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_manuals_examples_work_even_when_saved_on_windows(make_site, tmp_path):
    meter_text, battery_text = re.findall(r"```toml\n(kind.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "meter.toml").write_text(meter_text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "battery.toml").write_text(battery_text, encoding="utf-8-sig", newline="\r\n")
    site = make_site()
    site.meter_profile = load_profile(MeterProfile, "meter.toml", tmp_path)
    site.battery_profile = load_profile(BatteryProfile, "battery.toml", tmp_path)
    site.steered_battery(1000)
    assert site.open_meter().read().power_w == pytest.approx(1800)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title = ", "not valid TOML"),
        ('extends = "kostal-plenticor"', "did you mean 'kostal-plenticore'"),
        (KOSTAL + "timeuot_s = 5", "timeuot_s: Extra inputs"),
        (KOSTAL + "timeout_s = nan", "timeout_s: .*finite"),
        (KOSTAL + "refresh_s = 45", "at most half"),
        (KOSTAL + "registers.soc.address = 70000", "registers.soc.address"),
        (KOSTAL + "registers.soc.address = 65535", "past the last address"),
        (KOSTAL + "registers.soc.scale_factor = 900", "same request"),
        (KOSTAL + 'registers.setpoint.table = "input"', "cannot be written"),
        (KOSTAL + 'read.power_w = "powr"', "does not define powr"),
        (KOSTAL + 'read.power_w = "soc ** 2"', "read.power_w: a formula cannot hold"),
        (KOSTAL + "hand_back = []", "hand_back"),
        (KOSTAL + 'hand_back = [{to = "setpoint", value = 0, verify = false}]', "can be verified"),
        (KOSTAL + 'command = [{to = "setpoint", value = 0}]', "uses setpoint_w"),
        (KOSTAL + 'command = [{to = "setpoint", value = "setpoint_w"}]', "repeat = true"),
        (KOSTAL + 'hand_back = [{to = "setpoint"}]', "value is missing"),
        (KOSTAL + 'take_control = [{to = "setpoint", restore = true}]', "can restore"),
        (KOSTAL + "take_control = [{block = {setpoint = 0, discharge_limit = 0}}]", "must be neighbours"),
        (KOSTAL + "registers.soc.write_only = true", "cannot use soc"),
        (KOSTAL + "registers.soc.address = -1", "SunSpec"),
        ('extends = "sessy"\ntake_control = [{to = "soc", value = 0}]', "the same set"),
        ('extends = "sessy"\nfields.soc.path = "{strategy}"', "fields above it"),
        (KOSTAL + 'baud = 1\nside = "both"', r"(?s)baud.*\n.*side"),
    ],
)
def test_a_mistake_is_named_with_its_key(text, message):
    with pytest.raises(SetupError, match=message):
        parse_profile(BatteryProfile, "mine.toml", text)


def test_a_file_that_is_no_profile_is_explained(tmp_path):
    (tmp_path / "wide.toml").write_text(KOSTAL, encoding="utf-16")
    (tmp_path / "huge.toml").write_text("#" * 100_000)
    for name, message in [("wide.toml", "UTF-8"), ("huge.toml", "too large"), ("absent.toml", "No such file")]:
        with pytest.raises(SetupError, match=message):
            load_profile(BatteryProfile, name, tmp_path)
    with pytest.raises(SetupError, match="choose from alphaess-smile"):
        load_profile(BatteryProfile, "zzz")


def test_fuzz_a_mangled_profile_is_refused_or_fails_only_as_a_device(make_site):
    chance, refused = random.Random(5), 0
    tokens = ["0", "-1", "65535", "1e308", "inf", "true", '""', "[]", "{}", '"u16"', '"1/0"', '"1e999"', "9" * 40, "\0"]
    for _ in range(250):
        name = chance.choice(
            ["kostal-plenticore", "fronius-gen24", "sungrow-sh", "marstek-venus", "solis-hybrid", "sessy"]
        )
        text = load_profile(BatteryProfile, name).text
        value = chance.choice(list(re.finditer(r'(?<== )("[^"]*"|[\w.]+)', text)))
        try:
            profile = parse_profile(
                BatteryProfile, name, text[: value.start()] + chance.choice(tokens) + text[value.end() :]
            )
        except SetupError:
            refused += 1
            continue
        site = make_site(battery=name)
        site.battery_profile = profile
        with suppress(DeviceError):
            battery, settings = site.steered_battery(500)
            battery.hand_back(settings)
    assert 100 < refused < 240, "both the parser and the driver must meet mangled profiles"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (0xAA, 170),
        ("-(a + b) * 2 / 4 - 1", -3.5),
        ("max(0, min(a, b)) + abs(-1)", 3),
        ("10 if a < b and not a == 0 else 20", 10),
        ("a in (1, 2) or b >= 9", 1),
        ("absent + 1", None),
        ("a / (b - 3)", None),
        ("first(absent, b, a)", 3),
        ("first(absent)", None),
        ("b & 2 == 2 and not b & 0x10", 1),
        ("int(-b / a)", -1),
        ("a if b > 9 else None", None),
        ("'on' != 'off'", 1),
        ("'on' * 99", None),
    ],
)
def test_formulas(source, expected):
    assert Formula(source)({"a": 2.0, "b": 3.0}) == expected


@pytest.mark.parametrize(
    "source", ["a.real", "print(1)", "b'bytes'", "[1]", "a ** 9", "1 < a < 3", "min(a)", "a +", "-" * 500]
)
def test_a_formula_is_arithmetic_and_nothing_else(source):
    with pytest.raises(ValueError, match="formula"):
        Formula(source)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("tcp://Inverter.local", NetworkAddress("tcp", "inverter.local", 502)),
        (" rtu-tcp://[::1]:8899/ ", NetworkAddress("rtu-tcp", "::1", 8899)),
        ("rtu:///dev/ttyUSB0?baud=2400&parity=e", SerialAddress("rtu", "/dev/ttyUSB0", Line(2400, 8, "E", 1))),
        ("serial:///dev/serial/by-path/pci-0:1.2", SerialAddress("serial", "/dev/serial/by-path/pci-0:1.2", Line())),
    ],
)
def test_addresses(url, expected):
    assert parse_address(url) == expected


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("192.168.1.20:502", "write it like tcp://"),
        ("tcp://", "name a host"),
        ("tcp://host:99999", "out of range"),
        ("tcp://192.168..1", "not a device address"),
        ("tcp://host:502?unit=1", "only the host and the port"),
        ("rtu-tcp://host", "give a port"),
        ("rtu://dev/ttyUSB0", "three slashes"),
        ("rtu:///dev/ttyUSB0?baudrate=9600", "not one of the options"),
        ("rtu:///dev/ttyUSB0?baud=960", "baud must be one of"),
        ("serial:///dev/ttyUSB0?key=1234", "32 hexadecimal digits"),
        ("http://host?scale=kW", "scale must be a number"),
        ("http://host?ca=/etc/ca.pem", "needs https://"),
        ("mqtt://host/meter?export_topic=a/%23", "no wildcard"),
    ],
)
def test_a_bad_address_is_explained(url, message):
    with pytest.raises(SetupError, match=message):
        parse_address(url)


def test_an_address_takes_the_profiles_line_settings_and_must_suit_its_protocol():
    old_p1 = load_profile(MeterProfile, "dsmr-2")
    assert str(old_p1.address("serial:///dev/ttyUSB0").line) == "9600 7E1"
    with pytest.raises(SetupError, match="use serial:// or tcp://"):
        old_p1.address("rtu:///dev/ttyUSB0")
