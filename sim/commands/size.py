"""`sim size`: privacy and cost by battery size."""

from __future__ import annotations

import argparse
import json
from itertools import product
from typing import TYPE_CHECKING

from controller.errors import InputError
from sim.recordings.options import add_recording_arguments, dataset_from
from sim.replay.options import add_setup_arguments, fleet_from, inputs_of, number_within, setups_from
from sim.report.options import add_report_arguments
from sim.report.wording import percent

if TYPE_CHECKING:
    from sim.sizing import Sizing

CAPACITIES_KWH = (1.0, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0)
POWERS_KW = (1.5, 3.0, 5.0)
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
    add("--battery-fixed", type=price, default=1000.0, metavar="X", help="whatever its size (1000)")
    add("--battery-per-kwh", type=price, default=400.0, metavar="X", help="(400)")
    add("--battery-per-kw", type=price, default=150.0, metavar="X", help="(150)")
    add("--battery-years", type=number_within(1, 50, "a life in years"), default=12.0, metavar="N", help="(12)")
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.output import check_output
    from sim.report.size import write_size_report
    from sim.sizing import Hardware, sweep, with_tariff

    setup, *other_setups = setups_from(args)
    if other_setups:
        raise InputError("sim size takes one --policy")
    if args.report:
        check_output(args.report, inputs_of(args))
    capacities_kwh = [args.capacity_kwh] if args.capacity_kwh else args.capacities
    capacities_kwh = [each for each in capacities_kwh if each > setup.battery.reserve_kwh]
    if not capacities_kwh:
        raise InputError(f"--capacities needs one above the config's reserve of {setup.battery.reserve_kwh:g} kWh")
    sizes = list(product(capacities_kwh, [args.power_kw] if args.power_kw else args.powers))
    hardware = Hardware(args.battery_fixed, args.battery_per_kwh, args.battery_per_kw, args.battery_years)

    dataset = dataset_from(args)
    sizing = sweep(dataset.homes, with_tariff(setup, args.feed_in), sizes, hardware, fleet_from(args))
    if args.report:
        write_size_report(args.report, dataset, sizing, args.aggregate_only)
    if args.json:
        print(json.dumps({"version": JSON_VERSION, "data": dataset.summary(), **sizing.summary()}, indent=2))
    else:
        print(dataset.describe(), _table(sizing), _advice(sizing), sep="\n\n")


def _table(sizing: Sizing) -> str:
    lines = ["   kWh    kW  roughness left  jumps smaller  at a limit  hardware    bill  cost a year"]
    lines += [
        f"{size.capacity_kwh:6g}{size.power_kw:6g}{percent(size.roughness_ratio):>16}{percent(size.jump_hidden):>15}"
        f"{percent(size.share_at_limit):>12}{size.yearly_hardware:10,.0f}{size.yearly_bill_change:+z8,.0f}"
        f"{size.yearly_cost:z13,.0f}{'  <- knee' if size is sizing.recommended else ''}"
        for size in sizing.sizes
    ]
    return "\n".join(lines)


def _advice(sizing: Sizing) -> str:
    knee, policy = sizing.recommended, sizing.setup.settings.policy
    if knee is None:
        return f"No size that was tried hides anything under the policy {policy}."
    return (
        f"Recommended under {policy}: {knee.capacity_kwh:g} kWh and {knee.power_kw:g} kW. The typical jump between "
        f"readings is {percent(knee.jump_hidden)} smaller, for {knee.yearly_cost:z,.0f} a year.\n"
        f"{sizing.assumptions()}\nGive your own prices with --battery-per-kwh, --tariff and the like (see --help)."
    )


def _sizes(text: str) -> list[float]:
    sizes = sorted({number_within(0.01, 250, "a size")(part) for part in text.split(",")})
    if len(sizes) > MAX_VALUES:
        raise argparse.ArgumentTypeError(f"at most {MAX_VALUES} values can be tried")
    return sizes
