import json
import math
import subprocess
import sys

import numpy as np
import pytest

from controller.config import ConfigError, load_config
from controller.config.loader import sections
from controller.errors import InputError

EXAMPLE = {
    "meter": {"profile": "eastron-sdm630", "url": "tcp://127.0.0.1:5020", "unit_id": 1},
    "battery": {
        "profile": "kostal-plenticore",
        "url": "tcp://127.0.0.1:5021",
        "unit_id": 71,
        "capacity_kwh": 5.0,
        "max_charge_kw": 2.5,
        "max_discharge_kw": 2.5,
        "min_soc_percent": 10,
        "max_soc_percent": 95,
        "round_trip_efficiency": 0.9,
    },
    "privacy": {"policy": "smooth", "interval_minutes": 30},
    "service": {"state_dir": "/var/lib/loadveil"},
}


class Raw(str):
    """TOML to write as it is."""


def toml(**changes):
    lines = []
    for table in EXAMPLE | changes:
        lines.append(f"[{table}]")
        for key, value in (EXAMPLE.get(table, {}) | changes.get(table, {})).items():
            if value is not None:
                lines.append(f"{key} = {value if isinstance(value, Raw) else json.dumps(value)}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


@pytest.fixture
def load(path):
    def load(steering=True, **changes):
        path.write_text(toml(**changes))
        return load_config(path, steering=steering)

    return load


@pytest.fixture
def mistakes(load):
    def mistakes(**changes):
        with pytest.raises(ConfigError) as raised:
            load(**changes)
        return {mistake.key: mistake.fix for mistake in raised.value.mistakes}

    return mistakes


def test_only_the_charge_window_is_usable(load):
    spec = load(battery={"backup_reserve_percent": 30}).battery_spec()
    assert (spec.capacity_kwh, spec.reserve_kwh, spec.headroom_kwh) == pytest.approx((4.25, 1.0, 0.25))


def test_defaults_look_after_the_battery(load):
    settings = load().settings()
    assert (settings.balance_every_days, settings.rest_when_away, settings.cost_weight) == (14, True, 0.5)
    assert settings.site.fuse_kw == math.inf
    assert settings.pass_through_kw is None


def test_wiring_reaches_the_core(load):
    wiring = {"phases": 3, "fuse_a": 25, "battery_phase": "L2", "export_limit_kw": 0, "grid_charging": False}
    site = load(site=wiring, battery={"inverter_kw": 5}).settings().site
    assert (site.fuse_kw, site.battery_phases, site.export_limit_kw) == (5.75, (0, 1, 0), 0)
    assert (site.inverter_kw, site.grid_charging) == (5, False)


def test_periods_may_come_in_any_order_and_run_past_midnight(load):
    tariff = load(tariff={"periods": Raw('{"23:30" = -0.1, "07:00" = 0.3}')}).settings().tariff
    hours_s = np.array([0, 6.9, 7, 23.4, 23.5]) * 3600
    assert tariff.import_price(hours_s, hours_s).tolist() == [-0.1, -0.1, 0.3, 0.3, -0.1]


def test_a_plug_in_battery_defaults_to_800_w(load):
    battery = {"profile": "marstek-venus-v3", "max_charge_kw": None, "max_discharge_kw": None}
    spec = load(battery=battery, steering=False).battery_spec()
    assert (spec.charge_kw, spec.discharge_kw) == (0.8, 0.8)


def test_relative_paths_start_at_the_config(load, path):
    config = load(service={"state_dir": "state"}, tariff={"price": 0.3, "dynamic_prices": "prices.csv"})
    assert config.service.state_dir == path.parent / "state"
    assert config.tariff.dynamic_prices == str(path.parent / "prices.csv")


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [
        ("battery.capacity_kwh", 5000, "watt-hours: write 5"),
        ("battery.capacity_kwh", "5 kWh", "must be a number"),
        ("battery.capacity_kwh", True, "must be a number"),
        ("battery.capacity_kwh", Raw("nan"), "finite"),
        ("battery.capacity_kwh", Raw("9" * 400), "number"),
        ("battery.capacity_kwh", None, "is missing. The nameplate"),
        ("battery.max_charge_kw", 2500, "watts: write 2.5"),
        ("battery.max_charge_kw", -2.5, "must be from"),
        ("battery.max_charge_kw", None, "is missing"),
        ("battery.round_trip_efficiency", 90, "percentage: write 0.9"),
        ("battery.min_soc_percent", 0.1, "fraction: write 10"),
        ("battery.max_soc_percent", 1.0, "fraction: write 100"),
        ("battery.max_soc_percent", 8, "above min_soc_percent"),
        ("battery.backup_reserve_percent", 95, "below max_soc_percent"),
        ("battery.idle_loss_w", 0.03, "kilowatts: write 30"),
        ("battery.accept_risks", ["flash_wear"], "did you mean 'flash-wear'"),
        ("battery.accept_risks", "flash-wear", "square brackets"),
        ("battery.profile", "kostal-plenticor", "did you mean 'kostal-plenticore'"),
        ("battery.unit_id", 300, "from 0 to 255"),
        ("battery.unit_id", Raw("9" * 400), "from 0 to 255"),
        ("battery.read_only", True, "belongs under [service]"),
        ("meter.url", "192.168.1.5:502", "tcp://"),
        ("meter.url", "serial:///dev/ttyUSB0", "cannot be reached by serial://"),
        ("meter.profile", 630, "double quotes"),
        ("privacy.policy", "smoth", "did you mean 'smooth'"),
        ("privacy.policy", "oracle", "sees the future"),
        ("privacy.interval_minutes", 45, "does not divide the hour"),
        ("privacy.interval_minutes", 900, "seconds: write 15"),
        ("privacy.interval", 30, "did you mean interval_minutes"),
        ("site.timezone", "Amsterdam", "'Europe/Amsterdam'"),
        ("site.timezone", "../etc/passwd", "unknown time zone"),
        ("site.fuse_a", 25, "phases = 1 or phases = 3"),
        ("site.phases", 2, "must be 1 or 3"),
        ("service.state_dir", "", "not empty"),
        ("service.read_only", "yes", "true or false"),
        ("tariff.periods", Raw('{"7am" = 0.3}'), "not a time of day"),
    ],
)
def test_a_mistake_is_named_once_with_its_fix(mistakes, key, value, fix):
    table, name = key.split(".")
    found = mistakes(**{table: {name: value}})
    assert list(found) == [key]
    assert fix in found[key]


def test_every_mistake_is_listed_at_once(mistakes):
    battery = {"capacity_kwh": None, "capacity_kw": 5, "max_charge_kw": 2500, "min_soc_percent": 96}
    found = mistakes(meter={"profile": "sdm", "url": "x"}, battery=battery, tarif={}, tariff={"cost_weight": 50})
    assert set(found) == {
        "meter.profile",
        "meter.url",
        "battery.capacity_kw",
        "battery.max_charge_kw",
        "battery.max_soc_percent",
        "tarif",
        "tariff.periods",
        "tariff.cost_weight",
    }


def test_limits_by_phase_need_the_batterys_phase(mistakes):
    assert "battery_phase" in mistakes(site={"phases": 3, "fuse_a": 25})["site"]


def test_risks_are_accepted_by_name_before_a_battery_is_steered(load, mistakes):
    battery = {"profile": "marstek-venus-v3"}
    fix = mistakes(battery=battery | {"accept_risks": ["flash-wear"]})["battery.accept_risks"]
    assert "no timeout" in fix
    assert 'accept_risks = ["flash-wear", "stuck-setpoint"]' in fix
    assert load(battery=battery | {"accept_risks": ["stuck-setpoint", "flash-wear"]}).battery.accept_risks
    assert load(battery=battery, service={"read_only": True}).service.read_only
    assert not load(battery={"profile": "victron-ess"}).battery.accept_risks


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_means_the_same(load, path, encoding):
    clean = load().battery_spec()
    path.write_text("# Zähler, 0,30 €\n" + toml(), encoding=encoding, newline="\r\n")
    assert load_config(path).battery_spec() == clean


def test_an_unreadable_character_in_a_value_is_refused(path):
    path.write_text(toml(service={"state_dir": Raw('"/srv/zähler"')}), encoding="cp1252")
    with pytest.raises(ConfigError, match="save the file as UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [("[meter]\n\nprofile = sdm\n", "line 3"), ("#" * 100_000, "too large"), ("", "meter: is missing")],
    ids=["syntax", "size", "empty"],
)
def test_a_file_that_is_no_config_says_why(path, content, message):
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        load_config(path)


def test_every_key_is_described():
    assert all(field.description for table in sections().values() for field in table.model_fields.values())


def test_checking_needs_neither_numpy_nor_pymodbus(load, path):
    load()
    code = "import sys, pathlib, controller.config as c; c.load_config(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pymodbus"} & set(modules.split())
