"""`sim study NAME`. A study is a module of `sim.studies` with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib

STUDIES = {
    "ensemble": "Laforet et al.: decisions from an ensemble of forecasts, in three use cases.",
    "experts": "What each expert of the default policy adds, what int8 costs, and the cold start.",
    "privacy": "Every policy against every attack, with the losses and cycles that each costs.",
    "private-forecast": "Vinay and Redburg: forecast error against epsilon.",
    "soak": "The gateway service for a simulated month, and on every profile, under random faults.",
    "real-homes": "The price of privacy, and homes with an electric car or with solar.",
    "synthesis": "Pozi et al.: classifiers on real and on synthetic tables.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "studies:\n" + "\n".join(f"  {name:<18}{summary}" for name, summary in STUDIES.items())
    parser.add_argument("name", choices=STUDIES, metavar="NAME", help="one of the studies below")
    rest = parser.add_argument(
        "rest", nargs=argparse.REMAINDER, metavar="...", help="its files and options: see `sim study NAME --help`"
    )
    rest.required = False


def run(args: argparse.Namespace) -> int | None:
    study = importlib.import_module(f"sim.studies.{args.name.replace('-', '_')}")
    parser = argparse.ArgumentParser(prog=f"sim study {args.name}", description=STUDIES[args.name])
    study.add_arguments(parser)
    status: int | None = study.run(parser.parse_intermixed_args(args.rest))
    return status
