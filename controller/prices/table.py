"""A table of times and prices, however it is spelled."""

from datetime import UTC, tzinfo

import numpy as np

from controller.core.tariff import slot_ends_s
from controller.errors import InputError
from controller.prices.published import PublishedPrices, states_energy, to_money_per_kwh
from controller.tables.clock import SKIPPED, in_file_order
from controller.tables.header import has_time, under_header
from controller.tables.numbers import is_numeric, parse_numbers
from controller.tables.stamps import parse_stamps, time_columns
from controller.tables.table import Table, listed
from controller.tables.words import concepts, language_of
from models.arrays import Floats
from models.days import HOUR_S


def prices_in(
    cells: Table, zone: tzinfo = UTC, date_order: str | None = None, decimal: str | None = None
) -> PublishedPrices:
    """A table of times and prices, such as `time,price`. A price per MWh or in cents must say so."""
    table = under_header(cells)
    ways = time_columns(table)
    table = table.where(has_time(table, ways[0].date[0]))
    column = _price_column(table, {name for way in ways for name in way.names})
    unit = _unit(table, column)
    (prices,) = parse_numbers(table, [column], decimal) * to_money_per_kwh(unit)
    stamps = parse_stamps(table, ways, date_order, None if language_of(table.names) == "english" else "dmy")
    starts_s = in_file_order(*stamps.unix_times(zone, stamps.edge == "end"))
    # A table may have a row for the hour that the clocks skip, and blank ones for prices that are not yet out.
    is_kept = (starts_s != SKIPPED) & (starts_s <= starts_s.max(where=~np.isnan(prices), initial=0))
    if (starts_s == SKIPPED).any() and not (stamps.zone or np.isnan(prices[starts_s == SKIPPED]).all()):
        raise table.error(int((starts_s == SKIPPED).argmax()), f"the clocks in {zone} skipped this time.")
    table, starts_s, prices = table.where(is_kept), starts_s[is_kept], prices[is_kept]
    lengths_s = np.full(len(table), np.nan) if stamps.length_s is None else stamps.length_s[is_kept]
    if np.isnan(prices).any():
        raise table.error(int(np.isnan(prices).argmax()), "the price is missing.")
    distinct_s, firsts, place = np.unique(starts_s, return_index=True, return_inverse=True)
    if (differs := prices != prices[firsts][place]).any():
        row = int(differs.argmax())
        raise table.error(row, f"line {table.lines[firsts[place[row]]]} has another price for the same time.")
    if stamps.edge == "end" and len(distinct_s) > 1:
        distinct_s = np.append(2 * distinct_s[0] - distinct_s[1], distinct_s[:-1])
    if not len(distinct_s):
        raise InputError(f"{table.source}: it holds no price.")
    start_s = distinct_s.astype(np.float64)
    return PublishedPrices(
        start_s, prices[firsts], _ends_s(start_s, lengths_s[firsts]), unit=unit * states_energy(unit)
    )


def _ends_s(start_s: Floats, length_s: Floats) -> Floats:
    """A row's own length is on the wall clock, so a clock change can leave it an hour short, or overlapping."""
    next_s = np.append(start_s[1:], np.inf)
    stated_s = np.where(start_s + length_s + HOUR_S >= next_s, next_s, start_s + length_s)
    return np.where(length_s > 0, stated_s, slot_ends_s(start_s))


def _price_column(table: Table, times: set[str]) -> str:
    sample = table.spread()
    names = [
        name for name in table.names if name not in times and any(sample.texts(name)) and is_numeric(sample.texts(name))
    ]
    names = [name for name in names if "price" in concepts(name)] or names
    if len(names) != 1:
        found = f" It has {listed(names)}." if names else ""
        raise InputError(f"{table.source}: one column of prices is needed, under a header such as time,price.{found}")
    return names[0]


def _unit(table: Table, column: str) -> str:
    """From the column's name, a column of units, or the titles."""
    units = [table.texts(name)[0] or "" for name in table.names if "unit" in concepts(name) and name != column]
    return next(filter(states_energy, (column, *units, *table.titles.get("", ()))), column)
