"""What each of `smooth`'s experts adds, what int8 costs, and how good a cold start is."""

import argparse
import csv
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from controller.core.battery import BatterySpec
from controller.core.experts.base import Experts
from controller.core.experts.network import Networks
from controller.core.experts.scenarios import PastDays
from controller.core.policies.smooth import Smooth
from controller.core.policy import Homes
from controller.errors import InputError
from models.arrays import Floats
from models.days import DAY_S
from models.originals import original_networks
from models.steering import Network, shipped_networks
from sim.recordings import Recording, read_recordings
from sim.replay.engine import Run, simulate
from sim.replay.scores import FLAT_KWH2, geometric_mean, roughness
from sim.replay.setup import Setup
from sim.replay.trace import Trace, trace_of
from sim.studies.frame import Results, Row, add_study_arguments, public_file

BATTERIES = {"2 kWh / 2 kW": BatterySpec(2, 2, 2, 1.0), "5 kWh / 2.5 kW": BatterySpec(5, 2.5, 2.5, 1.0)}
SCORED_DAYS = 56
COLD_DAYS = (2, 14)

Council = Callable[[Homes], list[Experts]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, f"homes with more than {SCORED_DAYS} days, whose last {SCORED_DAYS} are scored")


def run(args: argparse.Namespace) -> None:
    files = args.files or [public_file(args.data, "homes/benchmark.csv.gz")]
    results, homes = Results(args.out, files), read_recordings(files).homes
    if len({home.step_s for home in homes}) > 1 or min(map(_days, homes)) <= SCORED_DAYS:
        raise InputError(f"the homes must share one interval and each have more than {SCORED_DAYS} days")

    councils = _councils()
    traces = {name: _replay(homes, council) for name, council in tqdm(councils.items(), "experts", leave=False)}
    if args.files:
        against, baseline = "no battery", _roughness(traces["all"], 0, SCORED_DAYS, "load_kwh")
    else:
        against, baseline = "the paper's method", _reference(public_file(args.data, "homes/reference.csv"), homes)
    rows = [_row(name, _roughness(each, 0, SCORED_DAYS) / baseline) for name, each in traces.items()]
    results.show("experts", f"Roughness against {against}", rows)

    latecomers = [_last_days(home, SCORED_DAYS) for home in homes]
    cold = _roughness(_replay(latecomers, councils["all"]), *COLD_DAYS) / _roughness(traces["all"], *COLD_DAYS)
    results.show("cold-start", "Days 3 to 14 from a cold start, against a warmed controller", [_row("all", cold)])


def _councils() -> dict[str, Council]:
    def council(networks: Callable[[], dict[str, Network]], names: Sequence[str]) -> Council:
        def build(homes: Homes) -> list[Experts]:
            chosen = {name: network for name, network in networks().items() if name in names}
            kinds = Networks(chosen), PastDays(len(homes.batteries), homes.settings.per_day)
            return [kind for kind in kinds if set(kind.names) & set(names)]

        return build

    everyone = [*shipped_networks(), *PastDays.names]
    return {
        "all": council(shipped_networks, everyone),
        "all, in float": council(original_networks, everyone),
        **{f"only {name}": council(shipped_networks, [name]) for name in everyone},
        **{f"without {name}": council(shipped_networks, list(set(everyone) - {name})) for name in everyone},
    }


def _replay(homes: Sequence[Recording], council: Council) -> list[Trace]:
    runs, setup = [Run(home, battery) for battery in BATTERIES.values() for home in homes], Setup()
    outcomes = simulate(runs, setup, build=lambda batch: Smooth(batch, council(batch)))
    return [trace_of(run, setup, outcome) for run, outcome in zip(runs, outcomes, strict=True)]


def _roughness(traces: Sequence[Trace], first_day: int, last_day: int, series: str = "grid_kwh") -> Floats:
    """(batteries, homes), between those days of the scored period."""
    values = []
    for trace in traces:
        day = SCORED_DAYS - np.arange(len(trace.load_kwh), 0, -1) * trace.interval_s / DAY_S
        counted = trace.complete & (day >= first_day) & (day < last_day)
        values.append(max(roughness(getattr(trace, series), counted), FLAT_KWH2))
    return np.reshape(values, (len(BATTERIES), -1))


def _reference(path: Path, homes: Sequence[Recording]) -> Floats:
    with path.open(newline="") as file:
        paper = {(row["meter_id"], float(row["capacity_kwh"])): float(row["paper"]) for row in csv.DictReader(file)}
    return np.array([[paper[home.meter_id, battery.capacity_kwh] for home in homes] for battery in BATTERIES.values()])


def _row(experts: str, ratios: Floats) -> Row:
    means = {name: geometric_mean(each) for name, each in zip(BATTERIES, ratios, strict=True)}
    return {"experts": experts, **means, "worst home": float(ratios.max())}


def _days(home: Recording) -> float:
    return (home.end_s - home.start_s) / DAY_S


def _last_days(home: Recording, days: int) -> Recording:
    rows = days * DAY_S // home.step_s
    return Recording(home.meter_id, home.end_s - days * DAY_S, home.step_s, home.load_kwh[-rows:], home.timezone)
