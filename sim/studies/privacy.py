"""`sim study privacy`: every policy against every attack. The work is in `sim.audit.comparison`."""

import argparse
from pathlib import Path

from sim.audit.options import AttackOptions, add_attack_arguments
from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_setup_arguments

POLICIES = (
    "self-consumption",
    "best-effort",
    "nill",
    "stepping:ls1",
    "stepping:ls2",
    "stepping:lc",
    "stepping:rc",
    "paper",
    "mdp",
    "smooth",
    "mask",
    "oracle",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"Without --policy it compares {', '.join(POLICIES)}."
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add_attack_arguments(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("study-privacy"), metavar="FOLDER", help="for the table (%(default)s)"
    )


def run(args: argparse.Namespace) -> None:
    from sim.audit.comparison import comparison
    from sim.audit.targets import battery_text, prepared
    from sim.inputs import dataset_from
    from sim.replay.options import fleet_from, setups_from
    from sim.studies.frame import Results

    args.policy = args.policy or POLICIES
    setups = setups_from(args)
    dataset = prepared(dataset_from(args), args)
    results = Results(args.out, args.files)
    print(dataset.describe(), battery_text(setups[0]), sep="\n")
    rows, notes = comparison(dataset.homes, setups, fleet_from(args), AttackOptions.of(args))
    results.show("privacy", "Every policy against every attack; lower is better", rows)
    print("", *notes, sep="\n")
