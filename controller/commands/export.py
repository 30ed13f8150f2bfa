"""`loadveil export`: the history as CSV."""

import argparse
import sys
from pathlib import Path

from controller.commands import add_config_option
from controller.errors import RunError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file; default: standard output")


def run(args: argparse.Namespace) -> None:
    from controller.config import load_config
    from controller.field.files import write_for_caller
    from controller.field.history import as_csv, on_one_grid
    from controller.service.state_dir import StateDir
    from controller.service.store import read_history

    config = load_config(args.config, steering=False)
    if not (stored := read_history(StateDir(config.service.state_dir))):
        raise RunError("there is no history yet: the service saves each meter interval once it is over")
    rows = on_one_grid(stored, config.timezone())
    if args.out is None:
        sys.stdout.write(as_csv(rows))
    else:
        write_for_caller(args.out, as_csv(rows))
        print(f"Wrote {len(rows)} intervals of {rows[0].length_s // 60} min to {args.out}. It holds the true load.")
