"""`sim replay`"""

import argparse
from pathlib import Path

from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_setup_arguments
from sim.report.options import add_report_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add = parser.add_argument_group("software in the loop").add_argument
    add("--loop", choices=("memory", "modbus"), default="memory", help="modbus runs the service's loop and drivers")
    add("--meter-profile", default="eastron-sdm630", metavar="NAME", help="to emulate (%(default)s)")
    add("--battery-profile", default="kostal-plenticore", metavar="NAME", help="to emulate (%(default)s)")
    add = parser.add_argument_group("results").add_argument
    add("--out", type=Path, metavar="TRACE.csv", help="write each home's readings and battery, interval by interval")
    add("--json", action="store_true", help="print the scores and settings as JSON")
    add("--resume", type=Path, metavar="FOLDER", help="keep finished homes here (with --out: TRACE.csv.resume)")
    add_report_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from sim.replay.session import run_replay

    run_replay(args)
