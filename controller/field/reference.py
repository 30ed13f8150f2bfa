"""Generates docs/config.md and docs/profiles.md: `python -m controller.field.reference docs`."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic.fields import FieldInfo

from controller.config import Config
from controller.config.loader import sections
from firmware_bridge.address import Line
from firmware_bridge.profiles import RISKS, BatteryProfile, MeterProfile, load_profile, profile_names

NOTICE = "<!-- Generated from the code by `python -m controller.field.reference docs`. -->"
CONFIG_INTRODUCTION = """\
The config is one TOML file, `/etc/loadveil/config.toml` unless `--config` names another. `loadveil init` writes the
first one, `loadveil check` lists its mistakes, and `systemctl reload loadveil` applies an edit. Only `[meter]` and
`[battery]` are required. A relative path starts from the file's folder."""
PROFILES_INTRODUCTION = """\
The built-in profiles, by the name that goes in `profile`. None has been tried on hardware. Unless a row says otherwise,
Modbus is unit 1, a serial line is 9600 8N1, and a meter samples each second. [Meters and batteries](devices.md)
explains addresses, hand-back and how to write your own."""
EXTRAS = {
    "max_charge_w": "limits",
    "min_soc_percent": "window",
    "solar_w": "solar",
    "grid_down": "power cut",
    "calibrating": "calibration",
}
INVERTERS_OWN = re.compile(r"The (inverter|plant|battery)'s address\.")

P = TypeVar("P", MeterProfile, BatteryProfile)


def pages() -> dict[str, str]:
    return {"config.md": _page(_config()), "profiles.md": _page(_profiles())}


def _page(blocks: Iterable[str]) -> str:
    return "\n\n".join([NOTICE, *blocks]) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in cells)} |" for cells in lines)


def _config() -> Iterator[str]:
    yield from ("# Config", CONFIG_INTRODUCTION)
    first_with_keys: dict[type, str] = {}
    for name, section in sections().items():
        table = Config.model_fields[name]
        yield f"## [{name}]"
        yield table.description or ""
        if (first := first_with_keys.setdefault(section, name)) != name:
            yield f"Its keys are those of [{first}](#{first})."
        else:
            rows = [(_key(key, each), each.description or "") for key, each in section.model_fields.items()]
            yield _table(("Key and default", "Meaning"), rows)


def _key(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return f"`{name}`, required"
    return f"`{name}`" if field.default is None else f"`{name} = {json.dumps(field.default, default=str)}`"


def _profiles() -> Iterator[str]:
    meters = [load_profile(MeterProfile, name) for name in profile_names(MeterProfile)]
    batteries = [load_profile(BatteryProfile, name) for name in profile_names(BatteryProfile)]
    built_in = [each for each in meters if INVERTERS_OWN.fullmatch(each.setup)]
    yield from ("# Profiles", PROFILES_INTRODUCTION, "## Meters")
    yield _table(("Profile", "Device", "Setup"), _rows((each for each in meters if each not in built_in), _meter_setup))
    names = ", ".join(f"`{each.name}`" for each in built_in)
    yield f"These read an inverter's own grid meter, at the battery's address: {names}."
    yield "## Batteries"
    yield "A battery runs only once `accept_risks` names its risks:"
    yield "\n".join(f"- `{name}`: {reason}." for name, reason in RISKS.items())
    yield _table(("Profile", "Device", "Setup, timeout and risks"), _rows(batteries, _battery_setup))


def _rows(profiles: Iterable[P], setup: Callable[[P], str]) -> Iterator[tuple[str, str, str]]:
    """Profiles that are set up alike share a row."""
    alike: dict[str, list[P]] = {}
    for profile in profiles:
        alike.setdefault(setup(profile), []).append(profile)
    for text, group in alike.items():
        yield ", ".join(f"`{each.name}`" for each in group), "; ".join(each.title for each in group), text


def _meter_setup(profile: MeterProfile) -> str:
    return _setup(profile) + f" A sample every {profile.period_s:g} s." * (profile.period_s != 1)


def _battery_setup(profile: BatteryProfile) -> str:
    timeout = f"Timeout {profile.timeout_s:g} s" if profile.timeout_s else "No timeout"
    risks = "".join(f"; `{risk}`" for risk in profile.risks)
    extras = ", ".join(word for name, word in EXTRAS.items() if getattr(profile.read, name))
    return f"{_setup(profile)} {timeout}{risks}." + f" Reports {extras}." * bool(extras)


def _setup(profile: MeterProfile | BatteryProfile) -> str:
    """With the defaults, unless they are the usual ones or the text has them."""
    line, defaults = str(Line(profile.baud, profile.bits, profile.parity)), []
    if profile.protocol == "modbus" and profile.unit_id != 1:
        defaults.append(f"Unit {profile.unit_id}")
    if profile.protocol in ("http", "mqtt"):
        defaults.append(profile.protocol.upper())
    elif line != "9600 8N1":
        defaults.append(line)
    said = f"{profile.title} {profile.setup}".lower()
    return " ".join([*(f"{each}." for each in defaults if each.lower() not in said), profile.setup])


if __name__ == "__main__":
    for file_name, text in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8")
