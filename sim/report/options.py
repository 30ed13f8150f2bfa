"""The options of every command that writes a report. Light to import."""

import argparse
from pathlib import Path


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("report").add_argument
    add("--report", type=Path, metavar="REPORT.html", help="write a self-contained page")
    add("--aggregate-only", action="store_true", help="leave all readings and ids out of it, for licensed data")
