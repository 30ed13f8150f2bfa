"""`loadveil commission`: a small charge and discharge, to measure the site."""

import argparse
import time
from contextlib import suppress

from controller.commands import add_config_option
from controller.errors import InputError, RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.commission import commission
    from controller.field.findings import report
    from controller.field.pulse_test import PULSE_W
    from controller.field.review import where
    from controller.service.control import ownership
    from controller.service.state_dir import StateDir
    from firmware_bridge.bridge import Bridge

    config = load_config(args.config)
    if config.service.read_only:
        raise InputError("service.read_only is set, and commissioning writes to the battery: remove it first")
    print(f"This charges and discharges the battery ({where(config.battery)})")
    print(f"at up to {PULSE_W:.0f} W for a minute or a few, then hands it back. Keep the home's load steady meanwhile.")
    if not args.yes and not _agrees():
        raise RunError("nothing was sent to the battery")
    with ownership(StateDir(config.service.state_dir)), Bridge() as bridge:
        report(commission(config, bridge, time, _say))


def _agrees() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise InputError("nobody answered, so nothing was sent to the battery: add --yes") from None


def _say(progress: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(progress, flush=True)
