"""The options that `sim audit` and `sim study privacy` share. Light to import."""

import argparse
from dataclasses import dataclass
from typing import Self

from sim.replay.options import number_within

ATTACKS = ("leakage", "load", "surprise", "routine", "appliances", "occupancy", "export", "identity", "buchmann")
USUAL_LAG_S = 3.0


@dataclass(frozen=True)
class AttackOptions:
    names: tuple[str, ...]
    lag_s: float
    pool: int | None
    """How many homes a linker must choose from. `weeks.common_days` has the default."""

    @classmethod
    def of(cls, args: argparse.Namespace) -> Self:
        return cls(tuple(args.attack or ATTACKS), args.lag_s, args.pool)


def add_attack_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("attacks").add_argument
    add("--attack", action="append", choices=ATTACKS, metavar="NAME", help=f"only {', '.join(ATTACKS)}; may repeat")
    add(
        "--pool",
        type=number_within(8, 500, "a number of homes", int),
        metavar="N",
        help="homes that are attacked; the rest train the attacker (180, or all of fewer than 230)",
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
