"""What each of `smooth`'s experts, their weights and the search add, and what int8 costs."""

import argparse
import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from controller.core.battery import BatterySpec
from controller.core.policy import Homes, Policy
from controller.core.settings import Settings
from controller.core.smooth.policy import Smooth
from controller.core.tariff import Tariff
from controller.errors import InputError
from models.days import DAY_S, HOUR_S
from models.networks import FLAT_RATE, GENERAL, PRIOR, SMOOTHING, shipped_networks
from sim.recordings import Recording, read_recordings
from sim.replay.engine import Run, simulate
from sim.replay.scores import Score, geometric_mean, ratio, score
from sim.replay.setup import Setup
from sim.replay.trace import trace_of
from sim.studies.frame import Results, Row, add_study_arguments, public_file
from sim.training.originals import original_networks

BATTERIES = {"2 kWh / 2 kW": BatterySpec(2, 2, 2, 1.0), "5 kWh / 2.5 kW": BatterySpec(5, 2.5, 2.5, 1.0)}
SCORED_DAYS = 56
TARIFFS = {"one price": Tariff(((0, 0.32),)), "night rate": Tariff(((0, 0.12), (7 * HOUR_S, 0.32)))}

Build = Callable[[Homes], Policy]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, f"homes with more than {SCORED_DAYS} days, whose last {SCORED_DAYS} are scored")


def run(args: argparse.Namespace) -> None:
    files = args.files or [public_file(args.data, "homes/benchmark.csv.gz")]
    results, homes = Results(args.out, files), read_recordings(files).homes
    if len({home.step_s for home in homes}) > 1 or min(map(_days, homes)) <= SCORED_DAYS:
        raise InputError(f"the homes must share one interval and each have more than {SCORED_DAYS} days")

    paper = None if args.files else _reference(public_file(args.data, "homes/reference.csv"))
    variants = tqdm(_variants(SMOOTHING).items(), "veil_strength 0", leave=False)
    rows = [_roughness_row(name, homes, build, paper) for name, build in variants]
    against = "the paper's method" if paper else "no battery"
    results.show("smoothing", f"Roughness at veil_strength 0, against {against}", rows)

    cases = [(tariff, *variant) for tariff in TARIFFS for variant in _variants(FLAT_RATE).items()]
    rows = [_objective_row(tariff, name, homes, build) for tariff, name, build in tqdm(cases, "defaults", leave=False)]
    results.show("experts", "Default settings with 5 kWh / 2.5 kW: means over homes, geometric for roughness", rows)


def _variants(specialist: str) -> dict[str, Build]:
    def only(name: str, homes: Homes) -> Policy:
        return Smooth(homes, networks={each: shipped_networks()[each] for each in (PRIOR, name)})

    return {
        "as shipped": Smooth,
        "in float": partial(Smooth, networks=original_networks()),
        **{f"only {name}": partial(only, name) for name in (GENERAL, specialist)},
        "no search": partial(Smooth, search=lambda objective, start, *_: start),
    }


def _scores(
    homes: Sequence[Recording], batteries: Sequence[BatterySpec], settings: Settings, build: Build
) -> list[Score]:
    runs, setup = [Run(home, battery) for battery in batteries for home in homes], Setup(settings, idle_w=0)
    return [
        score(trace_of(run, setup, outcome), replace(setup, warmup_days=_days(run.home) - SCORED_DAYS))
        for run, outcome in zip(runs, simulate(runs, setup, build=build), strict=True)
    ]


def _roughness_row(
    name: str, homes: Sequence[Recording], build: Build, paper: dict[tuple[str, float], float] | None
) -> Row:
    scores = _scores(homes, list(BATTERIES.values()), Settings(veil_strength=0), build)
    before = (
        [paper[home.meter_id, each.capacity_kwh] for each in BATTERIES.values() for home in homes]
        if paper
        else [each.roughness_before for each in scores]
    )
    ratios = np.reshape(list(map(ratio, (each.roughness_after for each in scores), before)), (len(BATTERIES), -1))
    means = {battery: geometric_mean(each) for battery, each in zip(BATTERIES, ratios, strict=True)}
    return {"variant": name, **means, "worst home": float(ratios.max())}


def _objective_row(tariff: str, name: str, homes: Sequence[Recording], build: Build) -> Row:
    scores = _scores(homes, [BATTERIES["5 kWh / 2.5 kW"]], Settings(tariff=TARIFFS[tariff]), build)
    return {
        "tariff": tariff,
        "variant": name,
        "roughness": geometric_mean([each.roughness_ratio for each in scores]),
        "bits a day": float(np.mean([each.bits_a_day or 0.0 for each in scores])),
        "yearly bill": float(np.mean([each.yearly_bill or 0.0 for each in scores])),
    }


def _reference(path: Path) -> dict[tuple[str, float], float]:
    with path.open(newline="") as file:
        return {(row["meter_id"], float(row["capacity_kwh"])): float(row["paper"]) for row in csv.DictReader(file)}


def _days(home: Recording) -> float:
    return (home.end_s - home.start_s) / DAY_S
