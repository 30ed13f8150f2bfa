"""`sim synth`: a synthetic copy of a labelled table, or of homes' daily profiles."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from controller.errors import InputError
from sim.inputs import dataset_from
from sim.output import check_output
from sim.recordings.options import add_recording_arguments
from sim.release.options import add_release_arguments

if TYPE_CHECKING:
    from sim.release.closeness import Closeness
    from sim.release.labelled import LabelledTable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --label COLUMN --out OUT.csv\n       %(prog)s FILE... --daily-profiles --out OUT.csv"
    add = parser.add_argument
    kind = parser.add_mutually_exclusive_group(required=True).add_argument
    kind("--label", metavar="COLUMN", help="the column of classes: its name, or its position from 1")
    kind("--daily-profiles", action="store_true", help="the files are meter data: make a table of days")
    add(
        "--estimate",
        choices=("joint", "independent"),
        default="joint",
        help="joint (the default) keeps correlations; independent is the paper's",
    )
    add("--shift", action="store_true", help="multiply each class's numbers by the paper's factor, about 0.301")
    add("--text", action="append", default=[], metavar="COLUMN", help="its numbers are categories; may repeat")
    add("--identifier", action="append", default=[], metavar="COLUMN", help="replace it by row numbers; may repeat")
    add_release_arguments(parser)
    add_recording_arguments(parser)
    parser.epilog = "The last two groups of options are for --daily-profiles; --decimal serves tables too."


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from sim.release.closeness import measure_closeness
    from sim.release.columns import write_columns
    from sim.release.synthesis import ESTIMATES, SMALLEST_CLASS, shift, synthesise

    check_output(args.out, args.files)
    table, has_header = _read(args)
    rng = np.random.default_rng(args.seed)
    real = shift(table.records) if args.shift else table.records
    synthetic = synthesise(real, ESTIMATES[args.estimate], rng)
    write_columns(args.out, table.cells(synthetic), has_header)

    class_sizes = np.bincount(real.classes)
    print(f"Wrote {len(real.classes):,} synthetic rows to {args.out}. Classes in {table.label}: {len(class_sizes):,}.")
    if table.identifiers:
        print(f"Replaced by row numbers, since they identify records: {', '.join(table.identifiers)}.")
    if small := np.count_nonzero(class_sizes < SMALLEST_CLASS):
        print(f"Classes with fewer than {SMALLEST_CLASS} records, drawn from the whole table instead: {small:,}.")
    print(_describe(measure_closeness(real, synthetic, rng)))


def _read(args: argparse.Namespace) -> tuple[LabelledTable, bool]:
    """The table, and whether its copy gets a header."""
    if args.daily_profiles:
        from sim.release.labelled import daily_profiles

        dataset = dataset_from(args)
        print(dataset.describe())
        return daily_profiles(dataset.homes), True

    from sim.release.columns import read_columns
    from sim.release.labelled import read_labelled

    if len(args.files) != 1:
        raise InputError(f"--label needs exactly one table, and {len(args.files)} were named.")
    columns = read_columns(args.files[0], args.header, args.decimal)
    return read_labelled(columns, args.label, args.text, args.identifier), columns.has_header


def _describe(closeness: Closeness) -> str:
    import numpy as np

    synthetic, real = (
        "median {:.2f}, 5th percentile {:.2f}".format(*np.percentile(distances, [50, 5]))
        for distances in (closeness.synthetic_to_real, closeness.real_to_other_real)
    )
    shared = " (the columns allow few others, and several records share each)" if closeness.copies else ""
    return (
        f"Rows equal to a real record: {closeness.copies:,}{shared}.\n"
        "Distance to the nearest real record, in standard deviations:\n"
        f"  from a synthetic row   {synthetic}\n"
        f"  from another real one  {real}\n"
        "This is a measurement, and no privacy guarantee."
    )
