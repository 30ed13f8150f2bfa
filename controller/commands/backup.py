"""`loadveil backup`: all that a bare gateway needs to carry on, in one file."""

import argparse
from pathlib import Path

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file")


def run(args: argparse.Namespace) -> None:
    from controller.field.backup import back_up

    print(back_up(args.config, args.out))
