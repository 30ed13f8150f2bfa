"""`loadveil pause`: leave the battery to its own controller, through restarts too."""

import argparse

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run(args: argparse.Namespace) -> None:
    from controller.field.status_report import locate_state, set_paused

    is_running = set_paused(locate_state(args.config), paused=True)
    print(f"{'Paused' if is_running else 'The service will start paused'}: no protection until `loadveil resume`.")
