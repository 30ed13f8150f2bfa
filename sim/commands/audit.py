"""`sim audit`"""

import argparse
import json

from sim.audit.options import add_attack_arguments
from sim.inputs import dataset_from
from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_report_arguments, add_setup_arguments, setups_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A FILE that `sim replay --out` wrote is audited as it stands."
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add_attack_arguments(parser)
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.api.auditing import run_audit

    setups = setups_from(args)
    summary = run_audit(dataset_from(args), setups, args)
    print(json.dumps(summary.as_json(), indent=2) if args.json else summary.as_text())
