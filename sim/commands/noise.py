"""`sim noise`: a copy of a series with differentially private noise on each reading."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from sim.output import check_output
from sim.release.options import add_release_arguments

if TYPE_CHECKING:
    from models.arrays import Floats
    from sim.release.mechanisms import Mechanism


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table with one or more columns of readings")
    add("--mechanism", required=True, type=str.lower, metavar="NAME", help="laplace, gaussian or staircase")
    add("--epsilon", required=True, type=float, metavar="X", help="the privacy budget of each single reading")
    add("--sensitivity", required=True, type=float, metavar="X", help="readings are clipped to [0, X], in their unit")
    add("--delta", type=float, default=1e-5, metavar="X", help="for gaussian (%(default)g)")
    add("--column", action="append", default=[], metavar="NAME", help="add noise to this column only; may repeat")
    add("--decimal", choices=("point", "comma"), help="the decimal mark in numbers such as 1,234")
    add_release_arguments(parser)


def run(args: argparse.Namespace) -> None:
    import polars as pl

    from sim.release.columns import read_columns, readings_in, write_columns
    from sim.release.mechanisms import Mechanism, random_source

    mechanism = Mechanism(args.mechanism, args.epsilon, args.sensitivity, args.delta)
    check_output(args.out, [args.file])
    columns = read_columns(args.file, args.header, args.decimal)
    names, readings = readings_in(columns, args.column)
    protected = mechanism.protect(readings, random_source(args.seed))
    noisy = (pl.Series(name, values, nan_to_null=True) for name, values in zip(names, protected, strict=True))
    write_columns(args.out, columns.table.cells.with_columns(noisy), columns.has_header)

    print(f"Wrote {args.out} with {mechanism.name} noise on: {_listed(names)}.")
    if unchanged := [name for name in columns.names if name not in names]:
        print(f"Copied unchanged, and not protected: {_listed(unchanged)}.")
    print(_guarantee(mechanism, readings))
    if args.seed is not None:
        print("Anyone who guesses --seed can subtract the noise. Leave it out for a real release.")


def _guarantee(mechanism: Mechanism, readings: Floats) -> str:
    import numpy as np

    count = np.count_nonzero(~np.isnan(readings))
    clipped = np.count_nonzero((readings < 0) | (readings > mechanism.sensitivity))
    delta = f" with delta {mechanism.delta:g}" if mechanism.name == "gaussian" else ""
    return (
        f"{clipped:,} of {count:,} readings were clipped to [0, {mechanism.sensitivity:g}] first.\n"
        f"Epsilon {mechanism.epsilon:g}{delta} covers one reading. Budgets add up over a household's readings: "
        f"a day of 48 spends {48 * mechanism.epsilon:g}, and averages over many days stay visible."
    )


def _listed(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
