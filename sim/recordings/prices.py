"""A tariff from a `time,price` file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from controller.errors import InputError
from models.arrays import Floats, Ints
from sim.recordings.formats.general import time_columns
from sim.recordings.formats.header import check_overflow, data_rows, under_header
from sim.recordings.formats.vocabulary import TIME, has
from sim.recordings.numbers import is_numeric, parse_numbers
from sim.recordings.options import ReadOptions
from sim.recordings.stamps import parse_stamps
from sim.recordings.table import Table, read_table
from sim.recordings.wall_clock import SKIPPED, instants_of


@dataclass(frozen=True)
class Prices:
    """Each price holds from its time until the next."""

    times_s: Ints
    prices: Floats
    """Per imported kWh, in any currency. They may be negative."""


def read_prices(path: str | Path, options: ReadOptions = ReadOptions()) -> Prices:  # noqa: B008
    """Stamps mark the start and, without an offset, are in `options.timezone` or UTC."""
    table = under_header(read_table(path))
    time = time_columns(table)
    table = data_rows(table, time[0])
    check_overflow(table)
    prices = parse_numbers(table, _price_column(table, time), options.decimal)
    stamps = parse_stamps(table, time, options.date_order)
    times_s = instants_of(stamps, options.timezone or "UTC").of_series(np.arange(len(table)))
    if np.isnan(prices).any():
        raise table.error(int(np.isnan(prices).argmax()), "the price is missing.")
    if (times_s == SKIPPED).any():
        raise table.error(int((times_s == SKIPPED).argmax()), f"the clocks in {options.timezone} skipped this time.")
    distinct_s, firsts, place = np.unique(times_s, return_index=True, return_inverse=True)
    if (differs := prices != prices[firsts][place]).any():
        row = int(differs.argmax())
        raise table.error(row, f"line {table.lines[firsts[place[row]]]} has another price for the same time.")
    return Prices(distinct_s, prices[firsts])


def _price_column(table: Table, time: list[str]) -> str:
    others = [name for name in table.cells.columns if name not in time]
    names = [name for name in others if has(name, "price|prix|preis|prijs")]
    names = names or [name for name in others if not has(name, TIME) and is_numeric(table.cells[name])]
    if len(names) != 1:
        raise InputError(f"{table.source}: one column of prices is needed, under a header such as time,price.")
    return names[0]
