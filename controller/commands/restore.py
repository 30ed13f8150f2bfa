"""`loadveil restore`: a bare gateway, brought to where a backup was made."""

import argparse
from pathlib import Path

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `loadveil backup`")
    add_config_option(parser)
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a config and a state that are there; they are set aside"
    )


def run(args: argparse.Namespace) -> None:
    from controller.field.backup import restore

    print(restore(args.file, args.config, overwrite=args.overwrite))
