"""`loadveil status`: whether the home is protected now, and why."""

import argparse
import json
import time

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--json", action="store_true", help="for scripts; it holds the true load")


def run(args: argparse.Namespace) -> None:
    from controller.field.status_report import as_installed, locate_state, present_status, summary
    from controller.status.views import full_view

    status, is_running = present_status(locate_state(args.config), time.time())
    if not is_running:
        status = as_installed(status, args.config)
    print(json.dumps({"running": is_running, **full_view(status)}, indent=2) if args.json else summary(status))
