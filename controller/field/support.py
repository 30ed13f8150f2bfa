"""What a maintainer needs in order to help, and nothing that tells of the home.

Everything is taken in by name, so a key or a field that is added later, or misspelt, stays out.
"""

import platform
import re
import subprocess
import time
import tomllib
from collections.abc import Callable
from datetime import UTC
from importlib.metadata import version
from pathlib import Path

from controller.config import ConfigError, load_config
from controller.config.loader import read_text, sections
from controller.errors import InputError, RunError
from controller.field.event_report import as_lines
from controller.field.status_report import locate_state, present_status
from controller.service.control import have_saved
from controller.service.state_dir import StateDir
from controller.service.store import read_events, read_history
from controller.status.views import full_view, public_view
from firmware_bridge.address import without_login

LIBRARIES = ("loadveil", "ai-edge-litert", "numpy", "paho-mqtt", "pydantic", "pymodbus", "pyserial", "urllib3")
SHOWN_TEXTS = {"profile", "policy", "timezone", "battery_phase", "accept_risks", "address", "state_dir"}
SECRET_KEYS = {"username", "password"}
LOAD_FREE_STATUS = ("events", "holds_battery", "lag_s", "dead_time_s")
WITHHELD = "(withheld)"
LOG_LINES = MOST_EVENTS = 300


def bundle(config_path: Path) -> dict[str, object]:
    """A part that cannot be had says why, since this is wanted most when things are broken."""
    parts: dict[str, Callable[[], object]] = {
        "system": _system,
        "config": lambda: _config(config_path),
        "mistakes": lambda: _mistakes(config_path),
        "service": lambda: _service(locate_state(config_path)),
        "events": lambda: _events(locate_state(config_path)),
        "log": _log,
    }
    return {name: _attempt(part) for name, part in parts.items()}


def _attempt(part: Callable[[], object]) -> object:
    try:
        return part()
    except (InputError, RunError, OSError, ValueError, subprocess.SubprocessError) as error:
        return f"not available: {error}"


def _system() -> dict[str, object]:
    return {
        "time": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "versions": {name: version(name) for name in LIBRARIES},
        "serial_ports": sorted(map(str, Path("/dev/serial/by-id").glob("*"))),
    }


def _config(path: Path) -> dict[str, object]:
    return {
        name: {key: _shown(name, key, value) for key, value in table.items()} if isinstance(table, dict) else WITHHELD
        for name, table in tomllib.loads(read_text(path)).items()
    }


def _shown(table: str, key: str, value: object) -> str:
    if table not in sections() or key not in sections()[table].model_fields or key in SECRET_KEYS:
        return WITHHELD
    if key == "url":
        return _without_secrets(str(value))
    return str(value) if isinstance(value, float | int) or key in SHOWN_TEXTS else WITHHELD


def _without_secrets(url: str) -> str:
    """No login, and of the options only those of a serial line."""
    place, _, options = without_login(url).partition("?")
    line = re.findall(r"(?:^|&)((?:baud|bits|parity|stop)=\w{1,6})(?=&|$)", options)
    return f"{place}?{'&'.join(line)}" if line else place


def _mistakes(path: Path) -> list[str]:
    try:
        load_config(path)
    except ConfigError as error:
        return [_unquoted(f"{mistake.key}: {mistake.fix}") for mistake in error.mistakes]
    return []


def _unquoted(text: str) -> str:
    """A complaint may quote a URL as it was typed, with a token in it."""
    return re.sub(r"\w+://\S+", lambda url: _without_secrets(url[0]), text)


def _service(state: StateDir) -> dict[str, object]:
    status, is_running = present_status(state, time.time())
    rows, everything = read_history(state), full_view(status)
    return {
        "running": is_running,
        **public_view(status),
        **{name: everything[name] for name in LOAD_FREE_STATUS},
        "warnings": [_unquoted(warning) for warning in status.warnings],
        "stored_intervals": len(rows),
        "file_bytes": {path.name: path.lstat().st_size for path in sorted(state.path.glob("*"))},
    }


def _events(state: StateDir) -> list[str]:
    is_running = have_saved(state)
    return list(map(_unquoted, as_lines(read_events(state, most=MOST_EVENTS), UTC, is_running=is_running)))


def _log() -> list[str]:
    """The service logs no readings."""
    command = ["journalctl", "--unit=loadveil", f"--lines={LOG_LINES}", "--output=short-iso", "--no-hostname", "-q"]
    log = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20, check=True).stdout
    return _unquoted(log).splitlines()
