"""`loadveil learn`: a history for a new gateway to start from."""

import argparse
import time
from pathlib import Path

from controller.commands import add_config_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `loadveil export` or `sim replay --out`")
    add_config_option(parser)
    parser.add_argument("--meter", metavar="ID", help="which home, if the file has several")


def run(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.learn import learn

    print(learn(load_config(args.config, steering=False), args.file, args.meter, time.time()))
