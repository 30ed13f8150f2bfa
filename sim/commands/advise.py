"""`sim advise`: the settings to use, what they cost, and what stays visible."""

import argparse
import json
from dataclasses import replace

from controller.errors import InputError
from sim.inputs import dataset_from
from sim.recordings.options import add_recording_arguments
from sim.replay.options import add_report_arguments, add_setup_arguments, inputs_of, number_within, setups_from

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "--policy, --cost-weight, --veil-strength and --decoy-strength each fix that setting."
    parser.add_argument(
        "--budget",
        type=number_within(0, 1e9, "an amount"),
        metavar="X",
        help="the most that privacy may cost a year (a tenth of what the battery saves)",
    )
    add_recording_arguments(parser)
    add_setup_arguments(parser)
    add_report_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the advice as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.choosing.advice import advise
    from sim.choosing.tradeoff import ATTACKED_HOMES, Prices
    from sim.output import check_output
    from sim.report.advice import advice_text, write_advice_report

    setup, tried = setups_from(args)[0], _settings_to_try(args)
    if args.report:
        check_output(args.report, inputs_of(args))
    dataset = dataset_from(args)
    if len(dataset.homes) > ATTACKED_HOMES:
        note = f"The advice is for the first {ATTACKED_HOMES} of the {len(dataset.homes):,} homes. Choose with --meter."
        dataset = replace(dataset, homes=dataset.homes[:ATTACKED_HOMES], warnings=(*dataset.warnings, note))

    prices = Prices.of(setup, args.feed_in)
    advice, with_prices = advise(dataset.homes, prices, tried, args.budget), bool(prices.are_guessed or args.tariff)
    if args.report:
        write_advice_report(args.report, dataset, advice, with_prices=with_prices, aggregate_only=args.aggregate_only)
    if args.json:
        summary = {"version": JSON_VERSION, "input": dataset.summary(), **advice.summary(with_prices=with_prices)}
        print(json.dumps(summary, indent=2))
    else:
        print(dataset.describe(), advice_text(advice, with_prices=with_prices), sep="\n\n")


def _settings_to_try(args: argparse.Namespace) -> dict[str, list[float]]:
    from sim.choosing.advice import TRIED
    from sim.replay.setup import TUNABLE

    policies = args.policy or TUNABLE
    if not set(policies) <= set(TUNABLE):
        raise InputError("sim advise tunes smooth and mask; `sim audit --policy` compares other policies")
    if args.param:
        raise InputError("sim advise chooses the parameters itself; `sim audit --param` compares values of your own")
    if args.cost_weight == 1:
        raise InputError("--cost-weight 1 hides nothing on purpose, so it leaves nothing to advise on")
    tried = {
        name: list(values) if getattr(args, name) is None else [getattr(args, name)] for name, values in TRIED.items()
    }
    decoys = [each for each in tried["decoy_strength"] if ("mask" if each else "smooth") in policies]
    return tried | {"decoy_strength": decoys or [0.0]}
