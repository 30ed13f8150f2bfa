"""Recorded homes with a synthetic tariff, car and solar added: the price of privacy, and what the extras do to it."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.settings import Settings, Site
from controller.core.tariff import Tariff
from models.arrays import Bools
from models.days import DAY_S, HOUR_S
from sim.recordings import Recording, read_recordings
from sim.replay.fleet import Fleet, replay
from sim.replay.scores import geometric_mean, ratio, roughness, score
from sim.replay.setup import Setup
from sim.replay.trace import Trace
from sim.studies.frame import Results, Row, add_study_arguments, public_file
from sim.synthetic import with_car, with_solar

WARMUP_DAYS = 28
LARGE = Setup(battery=BatterySpec(10, 5, 5), warmup_days=WARMUP_DAYS)
NIGHT_RATE = Tariff(((0, 0.12), (7 * HOUR_S, 0.32)))
COST_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
CAR_KW, SOLAR_KWP, EXPORT_LIMIT_KW = 11.0, 8.0, 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, f"homes with well over {WARMUP_DAYS} days")


def run(args: argparse.Namespace) -> None:
    files = args.files or [public_file(args.data, "homes/benchmark.csv.gz")]
    results, homes = Results(args.out, files), read_recordings(files).homes
    curve = list(_price_of_privacy(homes))
    results.show("tariff", "10 kWh / 5 kW at 0.12 from midnight to 07:00 and 0.32 otherwise", curve)
    with results.plot("tariff", "The price of privacy", 1, 1) as ((axes,),):
        axes.set(xlabel="Yearly bill", ylabel="Roughness against no battery", yscale="log")
        for row in curve:
            point = float(row["yearly bill"]), float(row["roughness"])
            axes.plot(*point, "o")
            axes.annotate(f" {row['policy']}", point, fontsize=7)
    results.show(
        "car", "Roughness outside charging hours, against the home without a car", list(_car(homes, args.seed))
    )
    results.show("solar", f"{SOLAR_KWP:g} kWp behind {EXPORT_LIMIT_KW:g} kW of export", list(_solar(homes, args.seed)))


def _traces(homes: Sequence[Recording], setup: Setup) -> list[Trace]:
    return list(replay(homes, setup, Fleet(progress=True)))


def _price_of_privacy(homes: Sequence[Recording]) -> Iterator[Row]:
    cases = {name: Settings(policy=name, tariff=NIGHT_RATE) for name in ("none", "price-led", "self-consumption")}
    cases |= {f"smooth, {weight:g}": Settings(tariff=NIGHT_RATE, cost_weight=weight) for weight in COST_WEIGHTS}
    setups = {name: replace(LARGE, settings=settings) for name, settings in cases.items()}
    traces = {name: _traces(homes, setup) for name, setup in setups.items()}
    scores = {name: [score(trace, setups[name]) for trace in traces[name]] for name in cases}
    bills = {name: float(np.mean([each.yearly_bill or 0.0 for each in scores[name]])) for name in cases}
    for name in cases:
        yield {
            "policy": name,
            "yearly bill": bills[name],
            "share of price-led's saving": (bills["none"] - bills[name]) / (bills["none"] - bills["price-led"]),
            "roughness": geometric_mean([each.roughness_ratio for each in scores[name]]),
            "less daily pattern": geometric_mean([_unpatterned_ratio(trace) for trace in traces[name]]),
        }


def _unpatterned_ratio(trace: Trace) -> float:
    """The roughness of the readings less their mean for each time of day, against the load's own."""
    scored, time_of_day = trace.scored(WARMUP_DAYS), (trace.local_s % DAY_S // trace.interval_s).astype(int)
    sums_kwh, counts = (np.bincount(time_of_day, np.where(scored, values, 0.0)) for values in (trace.grid_kwh, 1.0))
    pattern_kwh = (sums_kwh / np.maximum(counts, 1))[time_of_day]
    return ratio(roughness(trace.grid_kwh - pattern_kwh, scored), roughness(trace.load_kwh, scored))


def _car(homes: Sequence[Recording], seed: int) -> Iterator[Row]:
    metered = [with_car(home, CAR_KW, seed + index) for index, home in enumerate(homes)]
    unmetered = [replace(home, channels_kwh={}) for home in metered]
    for setup in (Setup(warmup_days=WARMUP_DAYS), LARGE):
        plain, *with_cars = np.reshape(np.array(_traces([*homes, *metered, *unmetered], setup)), (3, -1))
        parked = [_parked(trace, with_meter) for trace, with_meter in zip(plain, with_cars[0], strict=True)]
        for name, traces in zip(("second meter", "threshold"), with_cars, strict=True):
            after, before = (_roughness_when(parked, traces, series) for series in ("grid_kwh", "load_kwh"))
            yield {
                "battery, kWh": setup.battery.capacity_kwh,
                "car known by": name,
                "roughness": after / _roughness_when(parked, plain, "grid_kwh"),
                "against no battery": after / before,
            }


def _roughness_when(counted: Sequence[Bools], traces: Sequence[Trace], series: str) -> float:
    pairs = zip(traces, counted, strict=True)
    return geometric_mean([ratio(roughness(getattr(trace, series), when), 1.0) for trace, when in pairs])


def _parked(plain: Trace, with_a_car: Trace) -> Bools:
    return plain.scored(WARMUP_DAYS) & np.isclose(plain.load_kwh, with_a_car.load_kwh)


def _solar(homes: Sequence[Recording], seed: int) -> Iterator[Row]:
    sunny = [with_solar(home, SOLAR_KWP, seed) for home in homes]
    yields_kwh = np.array([home.channels_kwh["solar"].sum() for home in sunny])
    for name in ("none", "self-consumption", "smooth"):
        setup = replace(LARGE, settings=Settings(policy=name, site=Site(export_limit_kw=EXPORT_LIMIT_KW)))
        shares = np.array([trace.curtailed_kwh.sum() for trace in _traces(sunny, setup)]) / yields_kwh
        yield {"policy": name, "share of yield curtailed": float(shares.mean()), "worst home": float(shares.max())}
