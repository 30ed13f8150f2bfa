"""The homes that a command was given. Light to import."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from controller.errors import InputError
from sim.recordings.options import options_from

if TYPE_CHECKING:
    from sim.recordings.recording import Dataset

SYNTHETIC_DAYS = 28
SYNTHETIC_STEP_S = 1800


def dataset_from(args: argparse.Namespace) -> Dataset:
    """Read the files on the command line or, if there are none, make the built-in synthetic home."""
    if args.files:
        from sim.recordings.reader import read_dataset

        return read_dataset(args.files, options_from(args))

    if args.meter or args.meters_from or args.from_time or args.to_time:
        raise InputError("--meter, --meters-from, --from and --to choose from files, and none was given")

    from sim.recordings.recording import Dataset
    from sim.synthetic import demo_home

    home = demo_home(getattr(args, "seed", None) or 0, SYNTHETIC_DAYS, SYNTHETIC_STEP_S)
    return Dataset([home], format="Synthetic home (built in, not measured)", synthetic=True)
