"""Hands the battery back from outside the service: after a crash, or because a technician says so."""

import time
from contextlib import suppress
from pathlib import Path

from controller.config import load_config
from controller.config.loader import state_dir_of_broken_config
from controller.config.schema import DEFAULT_STATE_DIR
from controller.errors import InputError, RunError
from controller.service.control import ControlRequest, ask, ownership
from controller.service.faults import ActiveFault, Cause
from controller.service.handover import PENDING_FILE, ControlHandover
from controller.service.state_dir import StateDir
from firmware_bridge.address import parse_address
from firmware_bridge.bridge import Bridge
from firmware_bridge.clock import Clock
from firmware_bridge.errors import DeviceError, SetupError

RETRY_WAITS_S = (1.0, 2.0, 4.0)
"""A device with one TCP slot may need a moment to notice that a crashed client has gone."""


def release(config_path: Path, state_dir: Path | None, *, url: str | None = None, forget: bool = False) -> str:
    """Return what was done. A running service is paused, or it would take the battery again."""
    if url:
        _check_url(url)
    section, config_error = None, None
    try:
        config = load_config(config_path, steering=False)
        section, state_dir = config.battery, state_dir or config.service.state_dir
    except InputError as error:
        state_dir, config_error = state_dir or state_dir_of_broken_config(config_path), error
    state = StateDir(state_dir or DEFAULT_STATE_DIR)

    is_running = ask(state, ControlRequest.PAUSE) is not None
    if not is_running and not (state.path / PENDING_FILE).exists():
        if state_dir is None:
            raise InputError(f"{config_error}\n{state.path} has no hand-back record; --state-dir names another folder")
        return "Nothing to do: Loadveil does not hold the battery."
    with ownership(state):
        if forget and (state.path / PENDING_FILE).exists():
            return f"The battery was not handed back. Its record is now {state.set_aside(PENDING_FILE)}."
        with Bridge() as bridge:
            hand_back_with_retries(ControlHandover(state, bridge, section), time, url)
    return "The battery is under its own control." + is_running * " The service is paused until `loadveil resume`."


def hand_back_with_retries(handover: ControlHandover, clock: Clock, url: str | None = None) -> None:
    for wait_s in RETRY_WAITS_S:
        with suppress(DeviceError):
            return handover.hand_back(url)
        clock.sleep(wait_s)
    try:
        return handover.hand_back(url)
    except DeviceError as error:
        fault = ActiveFault.of(Cause.HAND_BACK_FAILED, "the battery was not handed back", error)
        raise RunError(f"{fault}. Run `loadveil release` again; see its --url and --forget") from None


def _check_url(url: str) -> None:
    try:
        parse_address(url)
    except SetupError as error:
        raise InputError(f"--url: {error}") from None
