"""The service's status, for a technician: asked for, put into words, and paused."""

import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path

from controller.config import ConfigError, load_config
from controller.config.loader import state_dir_of_broken_config
from controller.config.schema import DEFAULT_STATE_DIR
from controller.errors import InputError, RunError
from controller.service.control import ControlRequest, ask, ownership
from controller.service.handover import PENDING_FILE
from controller.service.state_dir import StateDir
from controller.service.status import Exposure, Mode, Protection, Status
from controller.service.store import Store
from controller.status.views import HEADLINES, broken_limits, unless_stale

LABEL_WIDTH = 10
SHOWN_EVENTS = 5


def locate_state(config_path: Path) -> StateDir:
    """A bad edit leaves the service running, so it must not hide the service."""
    try:
        return StateDir(load_config(config_path, steering=False).service.state_dir)
    except ConfigError:
        print(f"Note: {config_path} has mistakes, which `loadveil check` lists.", file=sys.stderr)
        return StateDir(state_dir_of_broken_config(config_path) or DEFAULT_STATE_DIR)


def present_status(state: StateDir, now_s: float) -> tuple[Status, bool]:
    """The status, and whether the service is running."""
    if status := ask(state):
        return unless_stale(status, now_s), True
    is_pending = (state.path / PENDING_FILE).exists()
    warnings = ("the battery has not been handed back: run `loadveil release`",) * is_pending
    reason = "the service is not running"
    return Status(
        now_s,
        Mode.STOOD_DOWN,
        Protection.NONE,
        reason,
        Exposure.NOT_STEERING,
        holds_battery=is_pending,
        warnings=warnings,
    ), False


def as_installed(status: Status, config_path: Path) -> Status:
    """With the version and the policy that would run."""
    with suppress(InputError):
        status = replace(status, policy=load_config(config_path, steering=False).privacy.policy)
    return replace(status, version=version("loadveil"))


def set_paused(state: StateDir, *, paused: bool) -> bool:
    """Say whether the service is running."""
    if ask(state, ControlRequest.PAUSE if paused else ControlRequest.RESUME):
        return True
    with ownership(state), closing(Store(state)) as store:
        if not store.set_paused(paused):
            raise RunError(store.failure)
    return False


def summary(status: Status) -> str:
    indent = " " * (LABEL_WIDTH + 2)
    rows = [
        textwrap.fill(text, 110, initial_indent=f"  {label:<{LABEL_WIDTH}}", subsequent_indent=indent)
        for label, text in _rows(status)
    ]
    return "\n".join([f"{HEADLINES[status.protection]}: {status.reason}.", *rows])


def _rows(status: Status) -> Iterator[tuple[str, str]]:
    for hint in status.fault.hints if status.fault else ():
        yield "Check", hint
    for warning in (*broken_limits(status), *status.warnings):
        yield "Warning", warning
    if now := status.readings:
        yield "Now", f"the home uses {now.load_w:z.0f} W, and the meter sees {now.grid_w:z.0f} W"
        if now.passing_w >= 1:
            yield "Big load", f"{now.passing_w:.0f} W of that passes through to the meter"
        asked = f" (asked for {now.command_w:+z.0f} W)" if status.mode is Mode.STEERING else ""
        yield "Battery", f"{now.battery_w:+z.0f} W{asked}, {now.soc_percent:.0f} % charged"
    if status.mode is Mode.STEERING:
        yield "Limit", status.limit.lower().replace("_", " ") if status.limit else "none binds"
    if status.leaked_bits_per_day is not None:
        bound = f"at most about {status.leaked_bits_per_day:.0f} bits a day"
        yield "Leak", f"{bound}: an upper bound on what the last 24 hours' readings told of the load"
    if status.weights:
        heaviest_first = sorted(status.weights.items(), key=lambda item: -item[1])
        yield "Experts", ", ".join(f"{name} {weight:.0%}" for name, weight in heaviest_first)
    if status.lag_s is not None and status.meter_period_s:
        dead_time = "" if status.dead_time_s is None else f" and {status.dead_time_s:g} s until the meter shows it"
        yield (
            "Timing",
            f"battery lag {status.lag_s:g} s{dead_time}, a meter reading every {max(status.meter_period_s, 1):.0f} s",
        )
    if cost := status.cost:
        since = time.strftime("%Y-%m-%d", time.localtime(cost.since_s))
        yield "Bill", f"{cost.bill:.2f} {status.currency}".strip() + f" since {since}"
    if privacy := status.cost and status.cost.privacy:
        amount = f"{privacy.amount:z.2f} {status.currency}".strip()
        since = time.strftime("%Y-%m-%d", time.localtime(privacy.since_s))
        yield "Privacy", f"has cost {amount} since {since}, against this battery without Loadveil"
    if status.version:
        yield "Version", f"Loadveil {status.version}" + f", with the policy {status.policy}" * bool(status.policy)
    for event in reversed(status.events[-SHOWN_EVENTS:]):
        lasted = "" if event.end_s is None else f", for {timedelta(seconds=round(max(event.end_s - event.time_s, 0)))}"
        yield "Fault", f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(event.time_s))} {event.message}{lasted}"
