"""The options that `sim audit` and `sim study privacy` share. Light to import."""

import argparse

from sim.replay.options import number_within

USUAL_LAG_S = 3.0


def add_attack_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("attacks").add_argument
    add(
        "--pool",
        type=number_within(8, 500, "a number of homes", int),
        metavar="N",
        help="homes that a linker chooses from; the rest train it (180, or all of fewer than 230)",
    )
    add(
        "--lag-s",
        type=number_within(0, 60, "a time in seconds"),
        default=USUAL_LAG_S,
        metavar="X",
        help="the battery's lag, for the export register (%(default)g)",
    )
    add(
        "--solar-kwp",
        type=number_within(0.1, 100, "a size in kWp"),
        metavar="X",
        help="add synthetic solar to every home, and an attacker who knows the weather",
    )
