"""Hide a home's load from its smart meter by steering its battery."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from controller.commandline import dispatch

COMMANDS = {
    "init": "Write a first config.",
    "check": "List every mistake in the config. Needs no device.",
    "probe": "Read the devices, and name the cause if that fails. Writes nothing.",
    "commission": "Charge and discharge a little, to measure sign, scale and lag.",
    "run": "Run the gateway service.",
    "status": "Say whether the home is protected now, and why.",
    "events": "List faults, pauses, reloads and starts, with their times and causes.",
    "pause": "Leave the battery to its own controller until `resume`.",
    "resume": "End a pause.",
    "release": "Hand the battery back to its own controller.",
    "export": "Write the history as CSV, for `sim replay` and `sim audit`.",
    "learn": "Give a new gateway a history to start from.",
    "backup": "Write the config, profiles and whole state to one file.",
    "restore": "Bring a bare gateway to where a backup was made.",
    "rollback": "Go back to the version before the last upgrade.",
    "support": "Write a file for a bug report, without readings, keys or passwords.",
}
DEFAULT_CONFIG = Path("/etc/loadveil/config.toml")


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, default=DEFAULT_CONFIG, metavar="FILE", help="default: %(default)s")


def main(argv: Sequence[str] | None = None) -> int:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them slows every start.
    return dispatch("loadveil", __name__, COMMANDS, argv)
