"""The paper's protocol: scale to 0-1, add noise to the training part only, and forecast the true test part."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from controller.errors import InputError
from models.arrays import Floats
from sim.release.columns import IDENTIFIER_NAME, read_columns, readings_in
from sim.release.mechanisms import MECHANISMS, Mechanism, random_source
from sim.studies.frame import progress, public_file
from sim.studies.vinay.forecasters import FORECASTERS, LAGS

TRAINING_SHARE = 0.8
FEWEST_VALUES = 4 * LAGS
MOST_VALUES = 70_000
TOMTOM = "tomtom_san_francisco.csv"
TOMTOM_DAYS_IN_PAPER = 482

EPSILONS = (0.001, 0.01, 0.1, 0.5, 1.0, 2.0)
SENSITIVITY = 1.0
"""The paper states none. One scaled reading can move across the whole range, so no less would protect it."""


@dataclass(frozen=True)
class SplitSeries:
    name: str
    training: Floats
    test: Floats


def public_series(data: Path) -> list[SplitSeries]:
    """The paper's first data set, two stand-ins for its second, and one home's load."""
    flow = (_values(public_file(data, f"streams/pems_flow_5min_{part}.csv")) for part in ("train", "test"))
    return [
        _split("TomTom congestion", _values(public_file(data, f"streams/{TOMTOM}"))[:TOMTOM_DAYS_IN_PAPER]),
        SplitSeries("PeMS flow", *flow),
        _split("Lane occupancy", _values(public_file(data, "streams/nab_occupancy_6005.csv"))),
        _split("Household load", _values(public_file(data, "homes/benchmark.csv.gz"))),
    ]


def read_series(path: Path, column: str | None) -> SplitSeries:
    return _split(path.name, _values(path, column))


def _values(path: Path, column: str | None = None) -> Floats:
    """In the file's order, without its gaps. Of a file with several meters, the first one's."""
    columns = read_columns(path)
    values: Floats = readings_in(columns, [column] if column else [])[1][0]
    for name in filter(IDENTIFIER_NAME.fullmatch, columns.names):
        ids = columns.table.cells[name]
        if (is_first := ids.eq_missing(ids[0]).to_numpy()).sum() > 1:
            values = np.where(is_first, values, np.nan)
    return values[~np.isnan(values)][:MOST_VALUES]


def _split(name: str, values: Floats) -> SplitSeries:
    training, test = np.split(values, [int(TRAINING_SHARE * len(values))])
    if len(values) < FEWEST_VALUES or np.ptp(training) == 0:
        raise InputError(f"{name}: the study needs at least {FEWEST_VALUES} values, and not all the same.")
    return SplitSeries(name, training, test)


@dataclass(frozen=True)
class Errors:
    """Mean absolute errors one step ahead, in the series' own unit. Each array has one per draw."""

    series: str
    span: float
    """The training part's range: errors divided by it are on the paper's 0-1 scale."""
    last_value: float
    training_mean: float
    clean: dict[str, Floats]
    """By forecaster."""
    noisy: dict[tuple[str, str, float], Floats]
    """By forecaster, mechanism and epsilon."""


def measure(series: SplitSeries, draws: int, seed: int) -> Errors:
    """Every mechanism and epsilon gets the same random numbers, so that luck does not rank them."""
    lowest, span = series.training.min(), float(np.ptp(series.training))
    training, test = (series.training - lowest) / span, (series.test - lowest) / span
    windows = sliding_window_view(np.concatenate([training[-LAGS:], test[:-1]]), LAGS)
    copies = np.tile(training, (draws, 1))

    def errors(forecaster: str, trained_on: Floats) -> Floats:
        rng = np.random.default_rng([seed, 1])
        return np.asarray(np.abs(FORECASTERS[forecaster](trained_on, windows, rng) - test).mean(axis=1) * span)

    noisy: dict[tuple[str, str, float], Floats] = {}
    with progress(len(MECHANISMS) * len(FORECASTERS), series.name) as bar:
        for mechanism in MECHANISMS:
            released = [Mechanism(mechanism, e, SENSITIVITY).protect(copies, random_source(seed)) for e in EPSILONS]
            for forecaster in FORECASTERS:
                by_epsilon = errors(forecaster, np.concatenate(released)).reshape(len(EPSILONS), draws)
                noisy |= {(forecaster, mechanism, e): row for e, row in zip(EPSILONS, by_epsilon, strict=True)}
                bar.update()
    return Errors(
        series=series.name,
        span=span,
        last_value=float(np.abs(windows[:, -1] - test).mean() * span),
        training_mean=float(np.abs(training.mean() - test).mean() * span),
        clean={forecaster: errors(forecaster, copies) for forecaster in FORECASTERS},
        noisy=noisy,
    )
