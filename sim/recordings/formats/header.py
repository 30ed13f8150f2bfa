"""Finding a table's header among titles, and its data between units, repeated headers and totals."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from controller.errors import InputError
from sim.recordings.formats.vocabulary import TIME, UNITS, has, is_exactly
from sim.recordings.numbers import NUMBER, shown
from sim.recordings.stamps import DATE
from sim.recordings.table import Table

TOP_ROWS = 40
UNIX_TIME = re.compile(r"\d{9,19}([.,]\d+)?|\d{5}([.,]\d+)?|(19|20)\d{6}")


class NotReadingsError(InputError):
    """A file that is no meter export at all. In a folder or an archive it is passed over."""


def looks_like_time(cell: str | None) -> bool:
    return bool(cell and (DATE.match(cell) or UNIX_TIME.fullmatch(cell)))


def under_header(table: Table) -> Table:
    """The table with named columns, for a layout that is not known beforehand."""
    top = table.cells.head(TOP_ROWS).rows()
    headers = [row for row in range(len(top)) if _heads_a_time_column(top[row], top[row + 1 : row + 3])]
    if headers:
        return with_units(table.with_header(top.index(top[headers[-1]])))
    if top and any(DATE.match(cell or "") for cell in top[0]):
        names = (f"field {number}" for number in range(1, table.cells.width + 1))
        return replace(table, cells=table.cells.rename(dict(zip(table.cells.columns, names, strict=True))))
    if len(top) > 1 and any(DATE.match(cell or "") for cell in top[1]):
        return table.with_header(0)
    if not top:
        raise NotReadingsError(f"{table.source}: the file is empty.")
    if any(has(cell, TIME) for cell in top[-1]) and len(top) < TOP_ROWS:
        raise NotReadingsError(f"{table.source}: there are no readings below the header.")
    raise NotReadingsError(
        f"{table.source}, line {table.lines[0]}: not a known meter export. "
        "A plain table needs a header such as time,kwh above rows such as 2024-01-31T18:30,0.42."
    )


def with_units(table: Table) -> Table:
    """Move a row of units from below the header into the names."""
    if not len(table) or any(re.search(r"\d", cell or "") for cell in table.cells.row(0)):
        return table
    units = zip(table.cells.columns, table.cells.row(0), strict=True)
    any_unit = "|".join(UNITS.values())
    names = {name: f"{name} ({unit})" for name, unit in units if is_exactly(unit, any_unit) and not has(name, any_unit)}
    return replace(table, cells=table.cells.rename(names))


def data_rows(table: Table, time: str) -> Table:
    """Leave out rows without a time, if they hold no number or, as totals do, come last."""
    has_time = table.cells[time].str.contains("[0-9]").fill_null(False).to_numpy()
    if not has_time.any():
        raise InputError(f"{table.source}: there are no readings below the header.")
    others = table.where(~has_time)
    has_number = others.cells.select(pl.any_horizontal(pl.all().str.contains(NUMBER).fill_null(False))).to_series()
    is_total = others.cells.select(pl.any_horizontal(pl.all().str.contains(r"(?i)^(grand )?(total|sum|average|mean)")))
    stray = has_number.to_numpy() & ~is_total.to_series().fill_null(False).to_numpy()
    stray &= (others.lines < table.lines[has_time][-1]) | others.cells[time].is_not_null().to_numpy()
    if stray.any():
        row = int(np.argmax(stray))
        raise others.error(row, f"{shown(others.cells[row, time])} in {shown(time)} is not a time.")
    return table.where(has_time)


def check_overflow(table: Table) -> None:
    """An unquoted decimal comma splits a number in two, and the first half would pass for the reading."""
    last = table.cells[:, -1]
    if is_exactly(last.name, r"column\d+") and (digits := last.str.contains(r"^\d+$").fill_null(False)).any():
        raise table.error(digits.arg_true()[0], "more cells than the header has names. Are decimal commas unquoted?")


def _heads_a_time_column(names: tuple[str | None, ...], below: list[tuple[str | None, ...]]) -> bool:
    if sum(name is not None for name in names) < 2 or any(DATE.match(name or "") for name in names):
        return False
    return any(
        any(looks_like_time(row[index]) for row in below) and has(name, TIME) for index, name in enumerate(names)
    )
