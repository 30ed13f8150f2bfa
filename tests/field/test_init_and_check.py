import io
import subprocess
import sys

import pytest

from controller.config import load_config
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile, profile_names

URLS = {
    "modbus": "tcp://{}.invalid",
    "p1": "serial:///dev/p1",
    "sml": "serial:///dev/ir",
    "han": "serial:///dev/han",
    "http": "http://{1}@{0}.invalid",
    "mqtt": "mqtt://b.invalid/{}",
}


def url(profile):
    return URLS[profile.protocol].format(profile.kind, "token" if profile.login == "token" else "user:password")


def flags(meter="eastron-sdm630", battery="kostal-plenticore"):
    meter_url = url(load_profile(MeterProfile, meter))
    battery_url = url(load_profile(BatteryProfile, battery))
    devices = ["--meter", meter, "--meter-url", meter_url, "--battery", battery, "--battery-url", battery_url]
    return [*devices, "--capacity-kwh", 10, "--power-kw", 2.5]


@pytest.mark.parametrize(
    "profiles",
    [{"meter": name} for name in profile_names(MeterProfile)]
    + [{"battery": name} for name in profile_names(BatteryProfile)],
    ids=str,
)
def test_init_writes_a_short_private_config_that_passes_check(loadveil, tmp_path, profiles):
    risks = load_profile(BatteryProfile, profiles.get("battery", "victron-ess")).risks
    status, said = loadveil("init", *flags(**profiles), *(["--accept-risks", ",".join(risks)] if risks else []))
    assert status == 0
    assert "maker's cloud" in said
    assert loadveil("check")[0] == 0
    assert len((tmp_path / "config.toml").read_text().splitlines()) < 40
    assert (tmp_path / "config.toml").stat().st_mode & 0o007 == 0


def test_prompts_ask_again_after_a_slip(loadveil, tmp_path, monkeypatch):
    meter = ["dsmr5", "dsmr-5", "/dev/p1", "serial:///dev/p1"]
    battery = ["sungrow-sh", "tcp://b.invalid", "", "9600", "9.6", "nan", "5", "", "0.2", "20", "", "flash-wear"]
    site = ["900", "15", "3", "35", "", "all"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join([*meter, *battery, *site]) + "\n"))
    status, said = loadveil("init")
    assert status == 0
    for fix in ("did you mean 'dsmr-5'", "write 9.6", "write 20", "write 15", "wear out its flash"):
        assert fix in said
    config = load_config(tmp_path / "config.toml")
    assert (config.battery.capacity_kwh, config.battery.max_discharge_kw) == (9.6, 5)
    assert (config.battery.backup_reserve_percent, config.privacy.interval_minutes) == (20, 15)
    assert (config.site.fuse_a, config.site.battery_phase) == (35, "all")


def test_the_tariff_and_its_currency_are_asked_for(loadveil, tmp_path, monkeypatch):
    answers = ["2.5", "", "", "", "", "0,30", "00:00=0.12,7=0.32", "00:00=0.12, 07:00=0.32", "0.08", "€"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(answers) + "\n"))
    status, said = loadveil("init", *flags()[:-2], "--meter-unit-id", 1, "--battery-unit-id", 71)
    tariff = load_config(tmp_path / "config.toml").tariff
    assert (status, said.count("tariff.price: ")) == (0, 2)
    assert (tariff.periods, tariff.feed_in_price, tariff.currency) == ({"00:00": 0.12, "07:00": 0.32}, 0.08, "€")


def test_init_never_overwrites(loadveil, config_path):
    before = config_path.read_bytes()
    status, said = loadveil("init", *flags())
    assert (status, config_path.read_bytes()) == (2, before)
    assert "never overwritten" in said


def test_bad_flags_are_all_named_and_nothing_is_written(loadveil, tmp_path):
    status, said = loadveil("init", *flags(battery="marstek-venus"), "--power-kw", 2500, "--interval-minutes", 7)
    assert status == 2
    assert all(f"{flag}: " in said for flag in ("--power-kw", "--interval-minutes", "--accept-risks"))
    assert not list(tmp_path.iterdir())


def test_with_nobody_to_ask_the_missing_flags_are_named(loadveil, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    status, said = loadveil("init", *flags()[:-2])
    assert status == 2
    assert said.endswith("give --power-kw\n")


def test_an_answer_stays_text(loadveil, tmp_path):
    folder = tmp_path / 'a "b" \\ # é'
    assert loadveil("init", *flags(), "--state-dir", folder)[0] == 0
    assert load_config(tmp_path / "config.toml").service.state_dir == folder


def test_check_lists_every_mistake_of_a_windows_file(loadveil, config_path):
    text = config_path.read_text().replace("5.0", "5000").replace("max_charge_kw", "max_charg_kw")
    text += '[status]\naddress = "0.0.0.0"\n[mqtt]\nurl = "http://broker"\ntopic = "a/#"\n'
    config_path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    status, said = loadveil("check")
    assert status == 2
    keys = [line.split(":")[0].strip() for line in said.splitlines()[1:]]
    assert keys == ["battery.capacity_kwh", "battery.max_charg_kw", "status.password", "mqtt.url", "mqtt.topic"]


@pytest.mark.parametrize(
    ("tables", "fix"),
    [
        ('[status]\nhostnames = ["home.example"]', "needs a password"),
        ('[status]\naddress = "::"\npassword = "short"', "at least 10"),
        ('[status]\naddress = "localhost:80"', "IP address"),
        ('[mqtt]\nurl = "mqtt://me:hunter2@broker"', "username, password"),
        ('[mqtt]\nurl = "mqtt://me:hunter2/x@broker"', "%2F"),
        ('[mqtt]\nurl = "mqtt://broker"\npassword = "hunter2"', "needs a username"),
        ('[mqtt]\nurl = "mqtt://broker"\nca_file = "ca.pem"', "mqtts://"),
        ('[big_load_meter]\nprofile = "mqtt"\nurl = "mqtt://me:hunter2@broker"', "topic"),
        ('[big_load_meter]\nprofile = "mqtt"\nurl = "mqtt://me:hunter2@broker/a/+"', "wildcard"),
        ('[big_load_meter]\nprofile = "eastron-sdm120"\nurl = "rtu-tcp://meter.invalid:502"', "two devices share"),
    ],
)
def test_check_names_the_fix_and_no_password(loadveil, config_path, tables, fix):
    config_path.write_text(config_path.read_text() + tables)
    status, said = loadveil("check")
    assert status == 2
    assert fix in said
    assert "hunter2" not in said


def test_check_notes_what_is_allowed_but_unwise(loadveil, config_path):
    config_path.write_text(config_path.read_text() + '[status]\npassword = "0123456789"\npublish_readings = true')
    config_path.chmod(0o644)
    config_path.parent.chmod(0o755)
    status, said = loadveil("check")
    assert status == 0
    assert all(note in said for note in ("site.fuse_a", "status.publish_readings", "chmod o-r"))


@pytest.mark.parametrize(("battery", "is_noted"), [("kostal-plenticore", False), ("victron-ess", True)])
def test_check_notes_an_export_register_that_cannot_be_covered(loadveil, config_path, battery, is_noted):
    config_path.write_text(config_path.read_text().replace("kostal-plenticore", battery))
    status, said = loadveil("check")
    assert (status, "privacy.cover_exports" in said) == (0, is_noted)


@pytest.mark.parametrize(("option", "is_noted"), [("", True), ("?fingerprint=" + "ab" * 32, False)])
def test_check_notes_a_certificate_that_goes_unchecked(loadveil, config_path, option, is_noted):
    meter = f'[big_load_meter]\nprofile = "homewizard-p1-v2"\nurl = "https://token@p1.invalid{option}"'
    config_path.write_text(config_path.read_text() + meter)
    status, said = loadveil("check")
    assert (status, "certificate is not checked" in said) == (0, is_noted)


def test_check_loads_no_heavy_library(config_path):
    script = (
        f"import sys, controller.commands as c; c.main(['check', '--config', '{config_path}']); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "controller.field.review" in modules
    assert not {"numpy", "pymodbus", "paho"} & set(modules)
