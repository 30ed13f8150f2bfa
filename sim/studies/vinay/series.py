"""The series to forecast, each split into a training part and a test part."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from controller.errors import InputError
from models.arrays import Floats
from sim.release.columns import IDENTIFIER_NAME, read_columns, readings_in
from sim.studies.frame import public_file
from sim.studies.vinay.forecasters import LAGS

TRAINING_SHARE = 0.8
FEWEST_VALUES = 4 * LAGS
MOST_VALUES = 70_000
TOMTOM = "tomtom_san_francisco.csv"
TOMTOM_DAYS_IN_PAPER = 482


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
