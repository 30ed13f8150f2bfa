"""`sim bench`"""

import argparse
import json
from dataclasses import asdict

from sim.replay.options import number_within

METHODS = {"smooth": "smooth, forecasts included", "piqp": "paper on PIQP, solve only", "scipy": "paper on SciPy"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--homes", type=number_within(2, 10_000, "a count", int), default=400, metavar="N", help="synthetic (400)")
    add("--days", type=number_within(15, 1000, "a count", int), default=49, metavar="N", help="(49)")
    add("--alone-days", type=number_within(1, 1000, "a count", int), default=365, metavar="N", help="one home (365)")
    add("--scipy-decisions", type=number_within(1, 1000, "a count", int), default=2, metavar="N", help="(2)")
    add("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> None:
    from sim.bench.decisions import time_decisions
    from sim.bench.fleets import time_replay
    from sim.synthetic import synthetic_home

    loads_kwh = [synthetic_home(seed, args.days, 1800).load_kwh for seed in range(args.homes)]
    decisions = time_decisions(loads_kwh[0], args.scipy_decisions)
    few_kwh = loads_kwh[: max(args.homes // 10, 1)]
    fleets = [time_replay(*case) for case in ((loads_kwh, 1), (loads_kwh, 2), (few_kwh, 1))]
    fleets += [time_replay([synthetic_home(0, args.alone_days, 60 * each).load_kwh], minutes=each) for each in (30, 1)]
    if args.json:
        figures = {name: asdict(timing) for name, timing in decisions.items()}
        print(json.dumps({"version": 1, "decisions": figures, "replays": list(map(asdict, fleets))}, indent=2))
        return

    print(f"{'One synthetic home':34}{'median ms':>11}{'p99 ms':>11}{'per second':>12}")
    for name, timing in decisions.items():
        print(f"{METHODS[name]:34}{timing.median_ms:11.3f}{timing.p99_ms:11.3f}{timing.per_second:12,.1f}")
    print(f"\n{'sim replay, whole process':34}{'seconds':>11}{'peak MiB':>11}{'per second':>12}{'× PIQP':>9}")
    for fleet in fleets:
        case = f"{fleet.homes} × {fleet.days:g} days by {fleet.minutes} min" + f", {fleet.jobs} jobs" * (fleet.jobs > 1)
        gain = fleet.per_second / decisions["piqp"].per_second
        print(f"{case:34}{fleet.seconds:11.1f}{fleet.peak_mib:11.0f}{fleet.per_second:12,.0f}{gain:9.1f}")
