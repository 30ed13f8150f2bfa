"""Reads a dynamic tariff's prices, from a file or over HTTP, for the gateway and for `sim`."""

import re
from datetime import UTC, tzinfo
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from controller.core.tariff import PriceSeries
from controller.errors import InputError
from controller.tables.clock import SKIPPED, in_file_order
from controller.tables.header import has_time, under_header
from controller.tables.numbers import is_numeric, parse_numbers
from controller.tables.stamps import parse_stamps, time_columns
from controller.tables.table import Table, listed, text_table
from controller.tables.words import concepts, language_of

CENTS = re.compile(r"(?i)(?<![^\W\d_])((c|p|rp|gr)\.? ?(/|per\b)|(ct|cents?|snt|pence|[øöo]re)(?![^\W\d_]))|¢")
MAX_BYTES = 4_000_000
"""About three years of quarter hours."""
TIMEOUT_S = 10


def read_prices(source: str, zone: tzinfo = UTC) -> PriceSeries:
    """Read the path or URL `source`. A time without an offset is in `zone`."""
    is_url = source.startswith(("http://", "https://"))
    name = source.partition("?")[0] if is_url else source  # A query may hold a token.
    try:
        with urlopen(source, timeout=TIMEOUT_S) if is_url else Path(source).open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "reason", "no valid answer")
        raise InputError(f"cannot read the prices at {name}: {cause}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"the prices at {name} are over {MAX_BYTES // 1_000_000} MB")
    series = prices_in(text_table(name, content.decode("utf-8-sig", errors="replace")), zone)
    if len(series.price) < 2:  # One alone would hold for ever.
        raise InputError(f"{name}: at least two prices are needed.")
    return series


def prices_in(
    cells: Table, zone: tzinfo = UTC, date_order: str | None = None, decimal: str | None = None
) -> PriceSeries:
    """A table of times and prices, such as `time,price`. A price per MWh or in cents must say so."""
    table = under_header(cells)
    ways = time_columns(table)
    table = table.where(has_time(table, ways[0].date[0]))
    column = _price_column(table, {name for way in ways for name in way.names})
    (prices,) = parse_numbers(table, [column], decimal) * _per_kwh(table, column)
    stamps = parse_stamps(table, ways, date_order, None if language_of(table.names) == "english" else "dmy")
    starts_s = in_file_order(*stamps.unix_times(zone, stamps.edge == "end"))
    # A table may have a row for the hour that the clocks skip, and blank ones for prices that are not yet out.
    is_kept = (starts_s != SKIPPED) & (starts_s <= starts_s.max(where=~np.isnan(prices), initial=0))
    if (starts_s == SKIPPED).any() and not (stamps.zone or np.isnan(prices[starts_s == SKIPPED]).all()):
        raise table.error(int((starts_s == SKIPPED).argmax()), f"the clocks in {zone} skipped this time.")
    table, starts_s, prices = table.where(is_kept), starts_s[is_kept], prices[is_kept]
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
    return PriceSeries(distinct_s.astype(np.float64), prices[firsts])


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


def _per_kwh(table: Table, column: str) -> float:
    """The factor to whole money per kWh, from the column's name, a column of units, or the titles."""
    units = [table.texts(name)[0] or "" for name in table.names if "unit" in concepts(name) and name != column]
    stated = next(
        (text for text in (column, *units, *table.titles.get("", ())) if concepts(text) & {"kWh", "MWh"}), column
    )
    return (1e-3 if "MWh" in concepts(stated) else 1.0) * (0.01 if CENTS.search(stated) else 1.0)
