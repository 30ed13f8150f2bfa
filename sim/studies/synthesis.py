"""`sim study synthesis`. The work is in `sim.studies.pozi`."""

import argparse

from sim.studies.frame import Results, add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, files="labelled tables")
    parser.add_argument("--label", metavar="COLUMN", help="the column of classes in your files (default: the last)")


def run(args: argparse.Namespace) -> None:
    from sim.studies.pozi.experiment import measure, public_tables, read_study_table
    from sim.studies.pozi.report import report

    tables = [read_study_table(path, args.label) for path in args.files or public_tables(args.data)]
    results = Results(args.out, args.files)
    report([measure(table, args.seed) for table in tables], results)
