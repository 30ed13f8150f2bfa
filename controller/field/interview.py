"""From answers to a first config. Each answer is judged by the config's own checks."""

import grp
import json
import math
import os
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from controller.config import ConfigError, Mistake, parse_config
from controller.config.devices import PLUG_IN_KW
from controller.config.periods import split_periods
from controller.errors import InputError
from controller.field.files import write_new
from controller.field.questions import QUESTIONS, SetupQuestion
from firmware_bridge.profiles import BatteryProfile, MeterProfile, load_profile, profile_names

SERVICE_GROUP = "loadveil"
COMMENT_COLUMN = 34
HEADER = """\
# Loadveil. After an edit, run `loadveil check`, then `systemctl reload loadveil`. docs/config.md lists every key.
# This hides the load from the utility's meter only: a battery or meter that reports to its maker's cloud still
# shows the true load there.
"""
FOOTER = """
# [status]                        # the page is at http://127.0.0.1:8321; to open it to the home's network:
# address = "0.0.0.0"
# password = ""                   # at least 10 characters

# [mqtt]                          # for Home Assistant
# url = "mqtt://homeassistant.local:1883"
# username = "loadveil"
# password = ""
"""

Answers = dict[str, object]
"""Values by key, such as `battery.capacity_kwh`."""


UNASKED = {
    "meter.reverse": (False, "true if `loadveil commission` finds it wired backwards"),
    "battery.min_soc_percent": (10, "the charge window"),
    "battery.max_soc_percent": (95, ""),
    "privacy.policy": ("smooth", 'or "mask", which also makes weeks hard to link'),
}
ADDRESS_EXAMPLES = {
    "modbus": "tcp://192.168.1.20:502 or rtu:///dev/serial/by-id/...",
    "p1": "serial:///dev/serial/by-id/...",
    "sml": "serial:///dev/serial/by-id/...",
    "han": "serial:///dev/serial/by-id/...",
    "http": "http://192.168.1.20",
    "mqtt": "mqtt://USER:PASSWORD@192.168.1.5/TOPIC",
}


class Interview:
    """`given` holds what the flags said, by key. With `ask`, the rest is asked for; without, it takes its default."""

    def __init__(self, path: Path, given: Mapping[str, str], ask: Callable[[str], str] | None) -> None:
        self._path = path
        self._given = given
        self._ask = ask
        self._answers: Answers = {}

    def config_text(self) -> str:
        for question in QUESTIONS:
            if question.key in self._given:
                self._answers[question.key] = _value(question, self._given[question.key])
                if self._ask and (fixes := self._fixes(question)):
                    raise InputError(f"{question.flag}: {fixes[0]}")
            elif self._ask and self._is_worth_asking(question):
                # Piped answers may end before the tariff, which can be left out.
                with suppress(*[EOFError] * question.key.startswith("tariff.")):
                    self._keep_asking(question, self._ask)
            else:
                self._take_default(question)
        if mistakes := self._mistakes():
            flags = {question.key: question.flag for question in QUESTIONS}
            lines = [f"{flags.get(_asked_as(mistake), mistake.key)}: {mistake.fix}" for mistake in mistakes]
            raise InputError("\n  ".join(["nothing was written:", *lines]))
        return self._text()

    def _keep_asking(self, question: SetupQuestion, ask: Callable[[str], str]) -> None:
        if guidance := self._guidance(question):
            print(guidance)
        default = self._default(question)
        while True:
            self._answers.pop(question.key, None)
            if text := ask(f"{question.prompt}{'' if default is None else f' [{default}]'}: ").strip():
                self._answers[question.key] = _value(question, text)
            else:
                self._take_default(question)
            if not (fixes := self._fixes(question)):
                return
            print(f"  {question.key}: {fixes[0]}")

    def _take_default(self, question: SetupQuestion) -> None:
        if (default := self._default(question)) is not None:
            self._answers[question.key] = default

    def _default(self, question: SetupQuestion) -> object:
        profile = self._profile(question)
        match question.key.partition(".")[2]:
            case "unit_id" if profile and profile.protocol == "modbus":
                return profile.unit_id
            case "max_charge_kw" if isinstance(profile, BatteryProfile) and profile.plug_in:
                return PLUG_IN_KW
            case "max_discharge_kw":
                return self._answers.get("battery.max_charge_kw")
            case "backup_reserve_percent":
                return 0
            case "interval_minutes":
                return 30
        return None

    def _is_worth_asking(self, question: SetupQuestion) -> bool:
        profile = self._profile(question)
        match question.key.partition(".")[2]:
            case "unit_id":
                return profile is not None and profile.protocol == "modbus"
            case "accept_risks":
                return isinstance(profile, BatteryProfile) and bool(profile.risks)
            case "fuse_a":
                return "site.phases" in self._answers
            case "battery_phase":
                return self._answers.get("site.phases") == 3 and "site.fuse_a" in self._answers
            case "feed_in_price" | "currency":
                return "tariff.price" in self._answers
        return question.key != "service.state_dir"

    def _guidance(self, question: SetupQuestion) -> str | None:
        table, _, name = question.key.partition(".")
        profile = self._profile(question)
        if name == "profile":
            names = profile_names(MeterProfile) if table == "meter" else profile_names(BatteryProfile)
            return "\n" + textwrap.fill(f"Profiles: {', '.join(names)}", 100, break_on_hyphens=False)
        if name == "url" and profile:
            ports = sorted(map(str, Path("/dev/serial/by-id").glob("*")))
            lines = [f"{profile.title}. {profile.setup}", f"Like {ADDRESS_EXAMPLES[profile.protocol]}"]
            return "\n".join([*lines, *(f"This gateway has {port}" for port in ports)])
        if name == "accept_risks" and isinstance(profile, BatteryProfile):
            lines = [f"Risk {risk}: {reason}." for risk, reason in profile.risks.items()]
            return "\n".join([*lines, "Type the name of each if the owner agrees, or press Ctrl-C."])
        return None

    def _profile(self, question: SetupQuestion) -> MeterProfile | BatteryProfile | None:
        """That of the device which the question is about."""
        table = question.key.partition(".")[0]
        name, folder = str(self._answers.get(f"{table}.profile", "")), self._path.parent
        with suppress(ValueError):
            if table == "meter":
                return load_profile(MeterProfile, name, folder)
            return load_profile(BatteryProfile, name, folder)
        return None

    def _fixes(self, question: SetupQuestion) -> list[str]:
        return [mistake.fix for mistake in self._mistakes() if _asked_as(mistake) == question.key]

    def _mistakes(self) -> tuple[Mistake, ...]:
        try:
            parse_config(self._text(), self._path)
        except ConfigError as error:
            return error.mistakes
        return ()

    def _text(self) -> str:
        entries = {each.key: (self._answers[each.key], each.comment) for each in QUESTIONS if each.key in self._answers}
        tables: dict[str, list[str]] = {"meter": [], "battery": [], "privacy": []}
        for key, (value, comment) in (entries | UNASKED).items():
            table, _, name = key.partition(".")
            line = f"{'periods' if isinstance(value, dict) else name} = {_toml(value)}"
            tables.setdefault(table, []).append(f"{line:<{COMMENT_COLUMN - 1}} # {comment}" if comment else line)
        return HEADER + "".join(f"\n[{table}]\n" + "\n".join(lines) + "\n" for table, lines in tables.items()) + FOOTER


def _asked_as(mistake: Mistake) -> str:
    """The key of the question whose answer mends it."""
    if mistake.key.startswith("tariff.periods"):
        return "tariff.price"
    return "site.battery_phase" if mistake.key == "site" else mistake.key


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _value(question: SetupQuestion, text: str) -> object:
    """Text that is no number stays text, for the config's own check to refuse."""
    if question.key == "battery.accept_risks":
        return text.replace(",", " ").split()
    if question.key == "tariff.price" and "=" in text:
        return {start: _value(question, price) for start, price in split_periods(text)}
    if question.key == "service.state_dir":
        return str(Path(text).absolute())
    with suppress(ValueError):
        if not question.is_text and math.isfinite(number := float(text)):
            return int(text) if text.isdecimal() else number
    return text


def write_config(path: Path, content: str | bytes) -> None:
    """It may come to hold passwords, so only its owner and the service may read it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {path.parent}: {error.strerror}") from None
    write_new(path, content)
    with suppress(KeyError, PermissionError):  # The service is not installed, or this is a user's own trial.
        os.chown(path, -1, grp.getgrnam(SERVICE_GROUP).gr_gid)
        path.chmod(0o640)
