"""`sim replay`"""

import argparse
import json

from sim.inputs import dataset_from
from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_replay_arguments, add_report_arguments, add_setup_arguments, setups_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add_replay_arguments(parser)
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the scores and settings as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.api.replaying import check_outputs, run_replay

    setups = setups_from(args)
    check_outputs(args)
    summary = run_replay(dataset_from(args), setups, args).summary
    print(json.dumps(summary.as_json(), indent=2) if args.json else summary.as_text())
