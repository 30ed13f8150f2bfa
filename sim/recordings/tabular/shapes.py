"""Cells to tables that have one time a row, however the file arranged them."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from controller.tables.clock import DATE_PART, clock_of, is_date, range_of
from controller.tables.header import has_time, under_header
from controller.tables.stamps import SLOTS_A_DAY, TimeColumns
from controller.tables.words import concepts
from sim.recordings.cells import PolarsTable
from sim.recordings.series import UNITS
from sim.recordings.tabular.layouts import LAYOUTS

SECTION, ROW = "section ", "row "  # A file's own names are trimmed, so they cannot collide with these.
DAY, CLOCK, VALUE = "day ", "time of day ", "values "
AROUND_CLOCK = r"(?i)^(h|hh|he|hour|hora|kwh|period|interval)[ _]?(?=\d)|\s*\(\d\)$|\W*k?wh\W*$"


def tables_of(cells: PolarsTable) -> list[PolarsTable]:
    """Tables may stand side by side, each with its own times."""
    for layout in (each for each in LAYOUTS if each.record and len(cells) and len(each.header) <= len(cells.names)):
        if (is_record := cells.matches(cells.names[0], f"^{layout.record}$")).mean() > 0.5:
            return [cells.where(is_record).renamed(dict(zip(cells.names, layout.header, strict=False)))]
    table = under_header(cells)
    again = re.compile(rf"{re.escape(table.names[0])} \(\d+\)")
    starts = [0, *(index for index, name in enumerate(table.names) if again.fullmatch(name) and index > 1)]
    if len(starts) == 1 or "time" not in concepts(table.names[0]):
        return [_with_dates_from_headings(_one_row_a_reading(table))]
    parts = (cells.names[first:last] for first, last in pairwise([*starts, None]))
    return [under_header(cells.renamed({name: name for name in part}).without_empty_rows()) for part in parts]


def data_rows(table: PolarsTable, time: TimeColumns) -> PolarsTable:
    """Where text comes between them, each row gets the text above it, in the column `SECTION`."""
    if time.clock:  # The date may stand only in a day's first row.
        date = pl.when(pl.col(time.clock[0]).is_not_null()).then(pl.col(time.date[0]).forward_fill())
        table = replace(table, cells=table.cells.with_columns(pl.coalesce(time.date[0], date)))
    is_data = has_time(table, time.date[0])
    section = np.cumsum(np.diff(is_data, prepend=True) & ~is_data)
    if np.ptp(section[is_data]):
        banners = [str(number) for number in range(section[-1] + 1)]
        for number, cells in zip(section[~is_data], table.where(~is_data).cells.iter_rows(), strict=True):
            banners[number] += "\t" + "\t".join(filter(None, cells))
        table = replace(table, cells=table.cells.with_columns(pl.Series(SECTION, banners).gather(section)))
    return table.where(is_data)


def _one_row_a_reading(table: PolarsTable) -> PolarsTable:
    """From a row a day, with a column for each interval: named by its time or range, or numbered."""
    bare = {name: re.sub(AROUND_CLOCK, "", name) for name in table.names}
    clocks = {name: text for name, text in bare.items() if text.isdecimal() or clock_of(range_of(text, True)[0])}
    others = [name for name in table.names if name not in clocks]
    is_a_day = any(23 <= 24 * len(clocks) / count <= 26 for count in SLOTS_A_DAY)
    if not is_a_day or ("time" in others and table.spread().matches("time", r"[1-9]\d?:\d\d|^\d{9}").any()):
        return table
    value = VALUE + " ".join({unit for name in clocks for unit in concepts(name) & UNITS})
    cells = table.cells.with_row_index(ROW).unpivot(
        list(clocks), index=[ROW, *others], variable_name=CLOCK, value_name=value
    )
    cells = cells.sort(ROW, maintain_order=True).with_columns(pl.col(CLOCK).replace_strict(clocks))
    return replace(table, cells=cells.drop(ROW), lines=table.lines[cells[ROW].to_numpy()])


def _with_dates_from_headings(table: PolarsTable) -> PolarsTable:
    """From a line with the date above each day's times."""
    name, head = table.names[0], table.take(slice(3))
    first, *others = head.texts(name)
    if not (is_date(first) and others and head.matches(name, r"^\d\d?:\d\d")[1:].all()):
        return table
    cells = table.cells.with_columns(pl.col(name).str.extract(DATE_PART).forward_fill().alias(DAY))
    return replace(table, cells=cells).where(~table.matches(name, DATE_PART))
