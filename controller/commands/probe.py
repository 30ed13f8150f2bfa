"""`loadveil probe`: live values from the devices, or the reason why there are none."""

import argparse
import time
from contextlib import nullcontext
from functools import partial

from controller.commands import add_config_option
from controller.errors import InputError

LONGEST_S = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--seconds", type=int, default=5, metavar="N", help="how long to watch (default: 5)")
    parser.add_argument(
        "--direct", action="store_true", help="read the devices even if the service is steering; it stops meanwhile"
    )


def run(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.findings import report
    from controller.field.probe import Probe, check_broker, check_prices, watch_service
    from controller.service.control import ask, ownership
    from controller.service.state_dir import StateDir
    from controller.service.status import Mode

    if not 1 <= args.seconds <= LONGEST_S:
        raise InputError(f"--seconds must be from 1 to {LONGEST_S}")
    config, say = load_config(args.config, steering=False), partial(print, flush=True)
    state = StateDir(config.service.state_dir)
    status = ask(state)
    if status and status.mode is Mode.STEERING and not args.direct:
        findings = list(watch_service(state, args.seconds, time, say))
    else:
        with ownership(state) if state.path.exists() else nullcontext():
            findings = Probe(config, time, say).findings(args.seconds)
    report([*findings, *check_broker(config, time), *check_prices(config, time.time())])
