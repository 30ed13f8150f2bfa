"""Generates docs/config.md and docs/profiles.md: `python -m controller.field.reference docs`."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic.fields import FieldInfo

from controller.config import Config
from controller.config.loader import sections
from firmware_bridge.profiles import RISKS, BatteryProfile, MeterProfile, load_profile, profile_names

NOTICE = "<!-- Generated from the code by `python -m controller.field.reference docs`. -->"
CONFIG_INTRODUCTION = """\
The config is `/etc/loadveil/config.toml`, unless `--config` names another file. Only `[meter]` and `[battery]` are
required. Keys are shown with their defaults, and a relative path starts from the file's folder."""
PROFILES_INTRODUCTION = """\
These names go in `profile`. **None has been tried on hardware.** Each links to its file, which gives the firmware and
settings that the device needs, its timeout and the sources. `loadveil init` prints the setup of the one you choose."""
PROFILE_FOLDER = "../firmware_bridge/profiles"
INVERTERS_OWN = re.compile(r"The (inverter|plant|battery)'s address\.")


def pages() -> dict[str, str]:
    return {"config.md": _page(_config()), "profiles.md": _page(_profiles())}


def _page(blocks: Iterable[str]) -> str:
    return "\n\n".join([NOTICE, *blocks]) + "\n"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {' '.join(item.split())}" for item in items)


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
            yield _bullets(f"{_key(key, each)}: {each.description}" for key, each in section.model_fields.items())


def _key(name: str, field: FieldInfo) -> str:
    if field.is_required():
        return f"`{name}` (required)"
    return f"`{name}`" if field.default is None else f"`{name} = {json.dumps(field.default, default=str)}`"


def _profiles() -> Iterator[str]:
    meters = [load_profile(MeterProfile, name) for name in profile_names(MeterProfile)]
    batteries = [load_profile(BatteryProfile, name) for name in profile_names(BatteryProfile)]
    built_in = [each for each in meters if INVERTERS_OWN.fullmatch(each.setup)]
    yield from ("# Profiles", PROFILES_INTRODUCTION, "## Meters")
    yield _bullets(_entry(each) for each in meters if each not in built_in)
    yield f"These read an inverter's own grid meter, at the battery's address: {', '.join(map(_link, built_in))}."
    yield "## Batteries"
    yield "A battery runs only once `accept_risks` names its risks. Read its [caveats](devices.md#batteries) too."
    yield _bullets(f"`{name}`: {reason}." for name, reason in RISKS.items())
    for risks in sorted({tuple(each.risks) for each in batteries}, key=lambda risks: (len(risks), risks)):
        yield f"### With {' and '.join(f'`{risk}`' for risk in risks) or 'no risk to accept'}"
        yield _bullets(_entry(each) for each in batteries if tuple(each.risks) == risks)


def _link(profile: MeterProfile | BatteryProfile) -> str:
    folder = "meters" if isinstance(profile, MeterProfile) else "batteries"
    return f"[`{profile.name}`]({PROFILE_FOLDER}/{folder}/{profile.name}.toml)"


def _entry(profile: MeterProfile | BatteryProfile) -> str:
    """A meter's pace is given where it is slower than the control loop."""
    pace = f" (every {profile.period_s:g} s)" if isinstance(profile, MeterProfile) and profile.period_s > 1 else ""
    return f"{_link(profile)}: {profile.title}{pace}"


if __name__ == "__main__":
    for file_name, text in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8")
