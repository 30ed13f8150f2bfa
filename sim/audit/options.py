"""The options that `sim audit` and `sim study privacy` share. Light to import."""

import argparse
from dataclasses import dataclass
from typing import Self

from sim.replay.options import number_within

ATTACKS = ("leakage", "load", "surprise", "routine", "appliances", "occupancy", "export", "identity", "buchmann")
NAMES = (*ATTACKS, "none")
USUAL_LAG_S = 3.0


@dataclass(frozen=True)
class AttackOptions:
    names: tuple[str, ...]
    lag_s: float
    pool: int | None
    """How many homes a linker must choose from. `weeks.common_days` has the default."""
    own: tuple[object, ...] = ()
    """Users' attacks, as classes or `file.py:Class`."""
    jobs: int = 1
    """Processes for our attacks that train on each home."""

    @classmethod
    def of(cls, args: argparse.Namespace) -> Self:
        """A user's attack adds to ours. Naming some of ours, or `none`, leaves out the rest."""
        names = tuple(each for each in args.attack or () if each in NAMES)
        own = tuple(each for each in args.attack or () if each not in NAMES)
        return cls(names or ATTACKS, args.lag_s, args.pool, own, args.jobs)


def add_attack_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("attacks").add_argument
    add(
        "--attack",
        action="append",
        type=_attack_name,
        metavar="NAME",
        help=f"only {', '.join(NAMES)}; my.py:Class adds your own; may repeat",
    )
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


def _attack_name(text: str) -> str:
    if text not in NAMES and ".py" not in text:
        raise argparse.ArgumentTypeError(f"there is no attack {text!r}; choose from {', '.join(NAMES)}, or my.py:Class")
    return text
