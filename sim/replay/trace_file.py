"""Traces as tables and as CSV: one row for each home and meter interval."""

from itertools import repeat
from typing import IO

import numpy as np
import polars as pl

from controller.tables.trace import DECIMALS, ENERGY_COLUMNS, trace_csv
from models.arrays import Floats
from sim.recordings.spreadsheet import as_text
from sim.replay.trace import Trace


class TraceWriter:
    def __init__(self, file: IO[bytes], with_policy: bool) -> None:
        self._file = file
        self._with_policy = with_policy
        self._has_header = False

    def add(self, trace: Trace) -> None:
        texts = {"policy": repeat(as_text(trace.policy))} if self._with_policy else {}
        text = trace_csv(as_text(trace.meter_id), trace.time_s, _energies(trace), texts, header=not self._has_header)
        self._file.write(text.encode())
        self._has_header = True


def trace_table(trace: Trace) -> pl.DataFrame:
    return pl.select(
        pl.lit(trace.meter_id).alias("meter_id"),
        pl.Series("time", (trace.time_s * 1000).astype(np.int64)).cast(pl.Datetime("ms", "UTC")),
        *(pl.Series(name, kwh, nan_to_null=True) for name, kwh in _energies(trace).items()),
        pl.lit(trace.policy).alias("policy"),
    )


def _energies(trace: Trace) -> dict[str, Floats]:
    """Rounded so that in every row as written, load and battery add up to grid."""
    load_kwh, battery_kwh = trace.load_kwh.round(DECIMALS), trace.battery_kwh.round(DECIMALS)
    energies = load_kwh, battery_kwh, load_kwh + battery_kwh, trace.stored_kwh
    return {name: kwh.round(DECIMALS) + 0.0 for name, kwh in zip(ENERGY_COLUMNS, energies, strict=True)}  # no -0
