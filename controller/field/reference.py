"""Generates docs/config.md and docs/profiles.md: `python -m controller.field.reference docs`."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from controller.config import Config
from controller.config.loader import sections
from firmware_bridge.address import Line
from firmware_bridge.profiles import RISKS, BatteryProfile, MeterProfile, load_profile, profile_names

NOTICE = "<!-- Generated from the code by `python -m controller.field.reference docs`. -->"
CONFIG_INTRODUCTION = """\
The config is one TOML file, `/etc/loadveil/config.toml` unless `--config` names another. `loadveil init` writes the
first one, and `loadveil check` lists every mistake with its fix. `systemctl reload loadveil` applies a good edit; after
a bad one it fails, and the service carries on as before. A relative path starts from the file's folder."""
PROFILES_INTRODUCTION = """\
The built-in profiles, by the name that goes in `profile`. None has been tried on hardware. [Meters and
batteries](devices.md) explains addresses, hand-back and how to write your own."""
EXTRAS = {
    "max_charge_w": "limits",
    "min_soc_percent": "own charge window",
    "solar_w": "solar",
    "grid_down": "power cut",
    "calibrating": "calibration",
}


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
        yield f"{table.description} {'Required' if table.is_required() else 'Optional'}."
        if (first := first_with_keys.setdefault(section, name)) != name:
            yield f"Its keys are those of [{first}](#{first})."
        else:
            rows = [(f"`{key}`", _default(each), each.description or "") for key, each in section.model_fields.items()]
            yield _table(("Key", "Default", "Meaning"), rows)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default is None else f"`{json.dumps(field.default, default=str)}`"


def _profiles() -> Iterator[str]:
    meters = [load_profile(MeterProfile, name) for name in profile_names(MeterProfile)]
    batteries = [load_profile(BatteryProfile, name) for name in profile_names(BatteryProfile)]
    yield from ("# Profiles", PROFILES_INTRODUCTION, "## Meters")
    yield _table(
        ("Profile", "Device", "Defaults", "A sample every", "On the device"),
        [(f"`{each.name}`", each.title, _defaults(each), f"{each.period_s:g} s", each.setup) for each in meters],
    )
    yield "## Batteries"
    yield _table(
        ("Profile", "Device", "Defaults", "Takes", "If the gateway dies", "Risks", "Also reports", "On the device"),
        map(_battery_row, batteries),
    )
    yield "A battery runs only once `accept_risks` names its risks:"
    yield "\n".join(f"- `{name}`: {reason}." for name, reason in RISKS.items())


def _battery_row(profile: BatteryProfile) -> tuple[str, ...]:
    extras = dict.fromkeys(word for name, word in EXTRAS.items() if getattr(profile.read, name, None))
    pace = f", every {profile.command_period_s:g} s" if profile.command_period_s else ""
    return (
        f"`{profile.name}`",
        profile.title,
        _defaults(profile),
        "a grid target" if profile.takes == "grid-target" else f"{profile.side.upper()} power" + pace,
        f"own control after {profile.timeout_s:g} s" if profile.timeout_s else "the last command stays",
        ", ".join(f"`{name}`" for name in profile.risks) or "none",
        ", ".join(extras),
        profile.setup,
    )


def _defaults(profile: MeterProfile | BatteryProfile) -> str:
    line = str(Line(profile.baud, profile.bits, profile.parity))
    others = {"modbus": f"unit {profile.unit_id}; if serial, {line}", "http": "HTTP", "mqtt": "MQTT"}
    return others.get(profile.protocol, line)


if __name__ == "__main__":
    for file_name, text in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8")
