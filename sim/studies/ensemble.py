"""`sim study ensemble`. The work is in `sim.studies.laforet`."""

import argparse
import os

from sim.replay.options import number_within
from sim.studies.frame import Results, add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, files="homes for use case 1, which then runs alone")
    add, count = parser.add_argument, number_within(1, 10_000, "a count", int)
    add("--use-case", type=int, choices=(1, 2, 3), action="append", help="run only this one; may repeat")
    add("--homes", type=count, default=14, metavar="N", help="use the first N homes (%(default)s)")
    add("--jobs", type=count, default=os.cpu_count() or 1, metavar="N", help="processes (%(default)s)")


def run(args: argparse.Namespace) -> None:
    from sim.studies.laforet import use_cases
    from sim.studies.laforet.report import report

    chosen = args.use_case or ([1] if args.files else [1, 2, 3])
    tasks: list[use_cases.Task] = []
    if 2 in chosen:
        tasks.append(use_cases.distribution_task(args.data, args.seed))
    if 3 in chosen:
        tasks.append(use_cases.pedometer_task(args.data))
    if 1 in chosen:
        tasks += use_cases.battery_tasks(args.files, args.data, args.homes)
    results = Results(args.out, args.files)
    report(use_cases.run_tasks(tasks, args.jobs), results)
