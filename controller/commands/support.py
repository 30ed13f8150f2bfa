"""`loadveil support`: one readable file for a bug report."""

import argparse
import json
import time
from pathlib import Path

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file; default: loadveil-support-TIME.json")


def run(args: argparse.Namespace) -> None:
    from controller.field.files import write_for_caller
    from controller.field.support import bundle

    path = args.out or Path(time.strftime("loadveil-support-%Y%m%d-%H%M%S.json"))
    write_for_caller(path, json.dumps(bundle(args.config), indent=2) + "\n")
    print(f"Wrote {path}. It holds no readings, keys or passwords, but it does name the devices' addresses.")
