"""Traces as tables and as CSV: one row for each home and meter interval."""

from dataclasses import replace
from typing import IO

import numpy as np
import polars as pl

from sim.recordings.spreadsheet import as_text
from sim.replay.trace import Trace

DECIMALS = 6


class TraceWriter:
    def __init__(self, file: IO[bytes], with_policy: bool) -> None:
        self._file = file
        self._with_policy = with_policy
        self._has_header = False

    def add(self, trace: Trace) -> None:
        table = trace_table(replace(trace, meter_id=as_text(trace.meter_id), policy=as_text(trace.policy)))
        text = (table if self._with_policy else table.drop("policy")).write_csv(
            include_header=not self._has_header, float_precision=DECIMALS, datetime_format="%Y-%m-%dT%H:%M:%SZ"
        )
        self._file.write(text.encode())
        self._has_header = True


def trace_table(trace: Trace) -> pl.DataFrame:
    """Rounded so that in every row as written, load and battery add up to grid."""
    load_kwh, battery_kwh = trace.load_kwh.round(DECIMALS), trace.battery_kwh.round(DECIMALS)
    energies = {
        "load_kwh": load_kwh,
        "battery_kwh": battery_kwh,
        "grid_kwh": load_kwh + battery_kwh,
        "stored_kwh": trace.stored_kwh,
    }
    return pl.select(
        pl.lit(trace.meter_id).alias("meter_id"),
        pl.Series("time", (trace.time_s * 1000).astype(np.int64)).cast(pl.Datetime("ms", "UTC")),
        *(pl.Series(name, kwh.round(DECIMALS) + 0.0, nan_to_null=True) for name, kwh in energies.items()),  # no -0
        pl.lit(trace.policy).alias("policy"),
    )
