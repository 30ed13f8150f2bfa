"""Tables that need rearranging before they have one time a row."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from controller.errors import InputError
from sim.recordings.formats.layout import column
from sim.recordings.numbers import parse_numbers
from sim.recordings.table import Table

CLOCK_NAME = re.compile(r"(\d{1,2}):(\d\d)(:00)?")
MIN_CLOCK_COLUMNS = 23
DAY_MIN = 1440


def clock_columns(table: Table) -> dict[str, int]:
    """The columns that are named after a time of day, with that time in minutes."""
    clocks = {name: CLOCK_NAME.fullmatch(name) for name in table.cells.columns}
    return {name: int(clock[1]) * 60 + int(clock[2]) for name, clock in clocks.items() if clock}


def one_row_a_reading(table: Table) -> Table:
    """From a row a day to the columns `start time` and `value`. Names mark the ends if midnight comes last."""
    minutes = clock_columns(table)
    if len(minutes) < MIN_CLOCK_COLUMNS:
        raise InputError(f"{table.source}: a column for each interval of the day is needed, named as 0:30, 1:00, ...")
    in_order = list(minutes.values())
    if in_order[1] > in_order[2]:
        in_order.reverse()
    shift_min = in_order[0]
    starts = {name: "{}:{:02}".format(*divmod((minute - shift_min) % DAY_MIN, 60)) for name, minute in minutes.items()}
    others = [name for name in table.cells.columns if name not in {*minutes, "start time", "value"}]
    cells = table.cells.unpivot(list(minutes), index=others, variable_name="start time", value_name="value")
    cells = cells.with_columns(pl.col("start time").replace_strict(starts))
    return replace(table, cells=cells, lines=np.tile(table.lines, len(minutes)))


def one_row_a_period(table: Table) -> Table:
    """Green Button's blocks of `A to B` rows, between banners. Only its sign tells what a block holds."""
    period, usage = (column(table, pattern) or "" for pattern in ("energy consumption time period", "usage.*"))
    block = table.cells[period].str.to_lowercase().eq_missing(period.lower()).cum_sum().to_numpy()
    is_reading = table.cells[period].str.contains(r"(?i)^\d.* to \d").fill_null(False).to_numpy()
    table, block = table.where(is_reading), block[is_reading]
    values, direction = parse_numbers(table, usage), np.empty(len(table), dtype="U6")
    for rows in (block == each for each in np.unique(block)):
        has_import, has_export = (values[rows] > 0).any(), (values[rows] < 0).any()
        direction[rows] = ("net" if has_export else "import") if has_import else "export"
    start = table.cells[period].str.replace(r"(?i) to .*", "")
    table = replace(table, cells=table.cells.with_columns(start=start, direction=pl.Series(direction, dtype=pl.String)))
    # A net block repeats what the other blocks say of the same times.
    return table.where((direction == "net") | ~start.is_in(start.filter(direction == "net").implode()).to_numpy())


def policies_side_by_side(table: Table) -> Table:
    """A trace of several policies over the same times gets columns such as `smooth/grid_kwh`."""
    policy, load = column(table, "policy"), column(table, "load kwh")
    keys = [name for name in (column(table, "meter id"), column(table, "time")) if name]
    if not policy or table.cells[policy].n_unique() == 1 or not table.cells.select(keys).is_duplicated().any():
        return table
    energies = [name for name in table.cells.columns if name.lower().endswith("kwh") and name != load]
    split = [
        pl.when(pl.col(policy) == each).then(pl.col(name)).alias(f"{each}/{name}")
        for each in table.cells[policy].drop_nulls().unique(maintain_order=True)
        for name in energies
    ]
    return replace(table, cells=table.cells.with_columns(split).drop(energies))
