"""`loadveil events`: faults, pauses, reloads, starts and versions."""

import argparse
import json
import math
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

from controller.commands import add_config_option
from controller.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--since", metavar="WHEN", help="such as 12h, yesterday, 03:00 or 2027-01-31; default: all")
    parser.add_argument("--json", action="store_true", help="for scripts, with Unix times")


def run(args: argparse.Namespace) -> None:
    from tzlocal import get_localzone

    from controller.config import load_config
    from controller.field.event_report import as_lines, parse_since
    from controller.field.status_report import locate_state
    from controller.service.control import have_saved
    from controller.service.store import read_events

    state, zone = locate_state(args.config), get_localzone()
    with suppress(InputError):
        zone = load_config(args.config, steering=False).timezone()
    since_s = -math.inf if args.since is None else parse_since(args.since, datetime.now(zone))
    is_running = have_saved(state)
    events = read_events(state, since_s)
    if args.json:
        print(json.dumps([asdict(event) for event in events], indent=2))
        return
    print("\n".join(as_lines(events, zone, is_running=is_running)) or "There are no events in that time.")
    if not is_running:
        print("The service is not running.")
