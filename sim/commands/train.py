"""`sim train`"""

import argparse
from pathlib import Path

from controller.errors import InputError
from sim.inputs import dataset_from
from sim.recordings.options import add_recording_arguments
from sim.replay.options import number_within
from sim.training.recipes import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser)
    add = parser.add_argument_group("training").add_argument
    add("--out", type=Path, default=Path("trained"), metavar="FOLDER", help="models/shipped replaces the shipped ones")
    add("--effort", type=number_within(0.001, 10, "a factor"), default=1.0, metavar="X", help="1 made the shipped ones")
    add("--network", action="append", choices=RECIPES, help="train only this one")
    add("--seed", type=number_within(0, 2**63, "a whole number", int), default=0, metavar="N")


def run(args: argparse.Namespace) -> None:
    from sim.training.augmentation import complete_days
    from sim.training.pipeline import train_network

    if args.out.is_file():
        raise InputError(f"--out {args.out} must be a folder")
    dataset = dataset_from(args)
    days = complete_days(dataset.homes)
    args.out.mkdir(parents=True, exist_ok=True)
    print(f"{dataset.describe()}\nTraining on {sum(map(len, days)):,} gapless days of {len(days)} homes", flush=True)
    for name in args.network or RECIPES:
        roughness, bits = train_network(name, days, args.effort, args.seed, args.out)
        scores = f"{roughness:.3g} of no battery's roughness and {bits:.3g} bits a day"
        print(f"{args.out / name}.tflite: {scores} in its last round", flush=True)
