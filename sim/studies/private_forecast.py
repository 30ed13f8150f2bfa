"""`sim study private-forecast`. The work is in `sim.studies.vinay`."""

import argparse

from sim.replay.options import number_within
from sim.studies.frame import Results, add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, files="tables with a series in time order")
    add = parser.add_argument
    add("--column", metavar="NAME", help="the series in your files (default: the first column of readings)")
    add("--draws", type=number_within(1, 100, "a count", int), default=10, metavar="N", help="per point (%(default)s)")


def run(args: argparse.Namespace) -> None:
    from sim.studies.vinay.experiment import measure, public_series, read_series
    from sim.studies.vinay.report import report

    all_series = [read_series(path, args.column) for path in args.files] or public_series(args.data)
    results = Results(args.out, args.files)
    report([measure(series, args.draws, args.seed) for series in all_series], results)
