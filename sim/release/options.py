"""The options that `sim noise` and `sim synth` share."""

import argparse
from pathlib import Path

from sim.replay.options import number_within

seed_number = number_within(0, 2**128, "a whole number", int)


def add_release_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="OUT.csv", help="the copy to share")
    add("--seed", type=seed_number, metavar="N", help="repeat the draws, for tests: whoever guesses it can undo them")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names, if unclear")
