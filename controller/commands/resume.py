"""`loadveil resume`: end a pause."""

import argparse

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> None:
    from controller.field.status_report import locate_state, set_paused

    is_running = set_paused(locate_state(args.config), paused=False)
    print("Resumed." if is_running else "No longer paused, but the service is not running: `systemctl start loadveil`.")
