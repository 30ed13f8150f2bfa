"""`sim audit`"""

import argparse

from sim.audit.options import add_attack_arguments
from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_setup_arguments
from sim.report.options import add_report_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A FILE that `sim replay --out` wrote is audited as it stands."
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add_attack_arguments(parser)
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.audit.session import run_audit

    run_audit(args)
