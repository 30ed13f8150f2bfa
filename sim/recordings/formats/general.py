"""The layout of a table that is no known export, worked out from its names and cells."""

import re
from collections.abc import Sequence

import polars as pl

from sim.recordings.formats.header import NotReadingsError, looks_like_time
from sim.recordings.formats.layout import Layout, column
from sim.recordings.formats.vocabulary import (
    END,
    EXPORT,
    METER,
    NOT_ELECTRICITY,
    TIME,
    has,
    is_exactly,
    names_a_quantity,
)
from sim.recordings.numbers import is_numeric
from sim.recordings.stamps import CLOCK, DATE
from sim.recordings.table import Table, words

LABEL = r"(read |reading )?type|direction|flow|register|channel"
UNIT = r"units?|uom"


def general_layout(table: Table) -> Layout:
    time = time_columns(table)
    meter, label = column(table, METER), column(table, LABEL)
    if label and not any(has(each, f"{EXPORT}|gas") for each in table.cells[label].unique().head(50)):
        label = None
    quantities = [name for name in _candidates(table, [*time, meter]) if names_a_quantity(name)]
    if meter and not _names_meters(table.cells[meter], has_quantity=bool(quantities)):
        meter = None
    return Layout(
        "Plain table",
        time=tuple(_pattern(name) for name in time),
        meter=_pattern(meter) if meter else None,
        label=_pattern(label) if label and len(quantities) == 1 else None,
        value=_pattern(quantities[0]) if label and len(quantities) == 1 else None,
        unit_column=UNIT,
        homes_in_columns=not meter and not quantities and table.cells.columns[0] != "field 1",
        stamps_at_end=has(time[-1], END),
        cumulative=None,
    )


def reading_columns(table: Table, taken: Sequence[str | None]) -> list[str]:
    """The columns that may hold electricity readings."""
    return [
        name
        for name in _candidates(table, taken)
        if names_a_quantity(name) or (not has(name, TIME) and is_numeric(table.cells[name]))
    ]


def time_columns(table: Table) -> list[str]:
    """The column with the interval's start, or failing that its end; or a date and a time of day."""
    top = table.cells.head(5)
    by_merit = sorted(table.cells.columns, key=lambda name: (has(name, END), not has(name, "utc|unix|epoch")))
    dates = [name for name in by_merit if _holds_dates(name, top[name])]
    if not dates:
        raise NotReadingsError(f"{table.source}: no column holds dates and times, such as 2024-01-31T18:30.")
    clocks = [name for name in by_merit if any(CLOCK.match(cell) for cell in top[name].drop_nulls())]
    with_time_of_day = [name for name in dates if _has_time_of_day(top[name])]
    if with_time_of_day and not (clocks and has(with_time_of_day[0], END)):
        return with_time_of_day[:1]
    return [dates[0], *clocks[:1]]


def _candidates(table: Table, taken: Sequence[str | None]) -> list[str]:
    return [name for name in table.cells.columns if name not in taken and not has(name, NOT_ELECTRICITY)]


def _names_meters(cells: pl.Series, has_quantity: bool) -> bool:
    """An `id` may only count the rows, and a wide table may have a home called `home`."""
    if has_quantity:
        return not (is_exactly(cells.name, "id") and cells.is_unique().all())
    return not cells.head(200).str.contains(r"^-?\d+[.,]\d*[1-9]\d*$").any()


def _holds_dates(name: str, top: pl.Series) -> bool:
    return any(DATE.match(cell) or (looks_like_time(cell) and has(name, TIME)) for cell in top.drop_nulls())


def _has_time_of_day(top: pl.Series) -> bool:
    """A spreadsheet gives a bare date the time 00:00:00."""
    return bool(top.str.contains(r"\d:\d\d|^\d{9}|^\d{5}[.,]").any() and not top.str.ends_with(" 00:00:00").all())


def _pattern(name: str) -> str:
    return re.escape(words(name))
