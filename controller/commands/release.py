"""`loadveil release`: hand the battery back, whatever state the config and the database are in."""

import argparse
from pathlib import Path

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="where the hand-back record is, if the config no longer says"
    )
    rescue = parser.add_mutually_exclusive_group()
    rescue.add_argument("--url", help="the battery's new address, if it has moved since it was taken")
    rescue.add_argument(
        "--forget", action="store_true", help="set the record aside, for a battery that is gone for good"
    )


def run(args: argparse.Namespace) -> None:
    from controller.service.release import release

    print(release(args.config, args.state_dir, url=args.url, forget=args.forget))
