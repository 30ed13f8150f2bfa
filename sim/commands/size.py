"""`sim size`: privacy and cost by battery size."""

import argparse
import json
from itertools import product

from controller.errors import InputError
from sim.inputs import dataset_from
from sim.recordings.options import add_recording_arguments
from sim.replay.options import (
    add_report_arguments,
    add_setup_arguments,
    fleet_from,
    inputs_of,
    number_within,
    setups_from,
)

CAPACITIES_KWH = (1.0, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0)
POWERS_KW = (1.5, 3.0, 5.0)
GUESSES = {"battery_fixed": 1000.0, "battery_per_kwh": 400.0, "battery_per_kw": 150.0}
MAX_VALUES = 24
JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add = parser.add_argument_group("sizes to try (--capacity-kwh or --power-kw fixes one of them)").add_argument
    add("--capacities", type=_sizes, default=CAPACITIES_KWH, metavar="KWH,KWH", help="usable (1,2,3,5,7.5,10,15,20)")
    add("--powers", type=_sizes, default=POWERS_KW, metavar="KW,KW", help="each way (1.5,3,5)")
    add = parser.add_argument_group("what a battery costs, installed").add_argument
    price = number_within(0, 1e9, "a price")
    add("--battery-fixed", type=price, metavar="X", help="whatever its size (1000)")
    add("--battery-per-kwh", type=price, metavar="X", help="(400)")
    add("--battery-per-kw", type=price, metavar="X", help="(150)")
    add("--battery-years", type=number_within(1, 50, "a life in years"), default=12.0, metavar="N", help="(12)")
    parser.set_defaults(**GUESSES)
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.choosing.sizing import HardwareCost, sweep
    from sim.choosing.tradeoff import Prices
    from sim.output import check_output
    from sim.report.size import size_text, write_size_report

    setup, *other_setups = setups_from(args)
    if other_setups:
        raise InputError("sim size takes one --policy, and one value of each --param")
    if args.report:
        check_output(args.report, inputs_of(args))
    capacities_kwh = [args.capacity_kwh] if args.capacity_kwh else args.capacities
    capacities_kwh = [each for each in capacities_kwh if each > setup.battery.reserve_kwh]
    if not capacities_kwh:
        raise InputError(f"--capacities needs one above the config's reserve of {setup.battery.reserve_kwh:g} kWh")
    sizes = list(product(capacities_kwh, [args.power_kw] if args.power_kw else args.powers))
    is_guessed = all(getattr(args, name) == guess for name, guess in GUESSES.items())
    hardware = HardwareCost(
        args.battery_fixed, args.battery_per_kwh, args.battery_per_kw, args.battery_years, is_guessed
    )

    dataset = dataset_from(args)
    sizing = sweep(dataset.homes, Prices.of(setup, args.feed_in), sizes, hardware, fleet_from(args))
    if args.report:
        write_size_report(args.report, dataset, sizing, args.aggregate_only)
    if args.json:
        print(json.dumps({"version": JSON_VERSION, "data": dataset.summary(), **sizing.summary()}, indent=2))
    else:
        print(dataset.describe(), size_text(sizing), sep="\n\n")


def _sizes(text: str) -> list[float]:
    sizes = sorted({number_within(0.01, 250, "a size")(part) for part in text.split(",")})
    if len(sizes) > MAX_VALUES:
        raise argparse.ArgumentTypeError(f"at most {MAX_VALUES} values can be tried")
    return sizes
