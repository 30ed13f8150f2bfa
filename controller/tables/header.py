"""Finding a table's header among titles, and its rows between units, repeated headers and totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from controller.errors import InputError
from controller.tables.clock import is_date
from controller.tables.numbers import NUMBER
from controller.tables.table import SAMPLE_ROWS, Table, shown
from controller.tables.words import UNIT_SCALES, concepts
from models.arrays import Bools

AnyTable = TypeVar("AnyTable", bound=Table)
Row = Sequence[str | None]

TIME_CONCEPTS = frozenset({"time", "start", "end", "year", "month", "day", "hour", "minute"})
COUNTED_TIME = re.compile(r"\d{9,19}([.,]\d+)?|[3-7]\d{4}([.,]\d+)?|\d[.,]\d+[eE]\+?(0?9|12)")
"""Unix time, digits from the year on, or a spreadsheet's serial number."""
BODY_ROWS = 5
"""So many rows with a time and a number, one after another, are no longer titles."""


class NoTimesError(InputError):
    """A file that holds no rows by time at all. In a folder or an archive it is passed over."""


def under_header(table: AnyTable) -> AnyTable:
    """The rows below the header, in columns that it names. Without a header they are `field 1`, `field 2`..."""
    if not len(table):
        raise NoTimesError(f"{table.source}: the file is empty.")
    head = table.take(slice(SAMPLE_ROWS))
    columns = [head.texts(name) for name in table.names]
    top = list(zip(*columns, strict=True))
    is_time = np.array([_are_times(cells) for cells in columns])
    time = int(is_time.sum(axis=1).argmax())
    if not is_time.any():
        if len(top) < SAMPLE_ROWS and any(concepts(cell) & TIME_CONCEPTS for cell in top[-1]):
            raise NoTimesError(f"{table.source}: there are no readings below the header.")
        raise NoTimesError(f"{table.place(0)}: no column holds dates and times, such as 2024-01-31T18:30.")
    is_data = is_time[time] & [any(re.match(NUMBER, cell or "") for cell in row) for row in top]
    run = np.convolve(is_data, np.ones(BODY_ROWS))[BODY_ROWS - 1 :] == BODY_ROWS
    body = int(run.argmax() if run.any() else np.flatnonzero(is_time[time])[-1])
    above = [row for row in range(body) if not is_time[time, row] and not any(map(_is_long_date, top[row]))]
    if not above:
        return table.renamed({name: f"field {index + 1}" for index, name in enumerate(table.names)})
    header = top.index(top[max(above, key=lambda row: (*_header_rank(top[row], time), row))])
    first = header + 1
    while not is_time[time, first] and not any(re.match(NUMBER, cell or "") for cell in top[first]):
        first += 1
    more = [row for row in top[header + 1 : first] if row != top[header] and (not row[time] or any(row[time + 1 :]))]
    below = [[cell for cell in cells if cell] for _, *cells in zip(top[header], *more, strict=True)]
    names = (
        " ".join([name or "", *(cell for cell in cells if concepts(cell) - set(UNIT_SCALES))])
        for name, cells in zip(top[header], below, strict=True)
    )
    named = with_names(table, [" ".join(name.split()).lstrip("^*") for name in names])  # Polars' marks of a pattern.
    titles = {
        name: [*filter(None, cells[:header]), *units]
        for name, cells, units in zip(named.names, columns, below, strict=True)
    }
    titles[""] = [*table.titles.get("", ()), *(cell for cells in titles.values() for cell in cells)][:SAMPLE_ROWS]
    return replace(named.take(slice(first, None)), titles=titles)


def with_names(table: AnyTable, header: Row) -> AnyTable:
    """A name that comes again is numbered, and a column without one keeps its own."""
    names: dict[str, str] = {}
    seen = Counter[str]()
    for old, name in zip(table.names, header, strict=True):
        new = name or old
        while seen[new]:
            seen[new] += 1
            new = f"{new} ({seen[new]})"
        names[old], seen[new] = new, 1
    return table.renamed(names)


def has_time(table: Table, time: str) -> Bools:
    """Which rows are data. The others may hold no number, unless they are totals or come last."""
    is_data = table.matches(time, r"^\W{0,4}([^\W\d]+[.,]* ){0,2}\d")
    if not is_data.any():
        raise InputError(f"{table.source}: there are no readings below the header.")
    others = table.where(~is_data)
    is_stray = np.any([others.matches(name, NUMBER) for name in table.names], axis=0)
    is_stray &= (others.lines < table.lines[is_data][-1]) | others.matches(time, ".")
    for row in np.flatnonzero(is_stray):
        stray = others.take(np.array([row]))
        cells = [stray.texts(name)[0] for name in table.names]
        is_header = sum(cell == name for cell, name in zip(cells, table.names, strict=True)) > 1
        if not is_header and not any(concepts(cell) & {"total", "extreme", "mean"} for cell in cells):
            raise stray.error(0, f"{shown(stray.texts(time)[0])} in {shown(time)} is not a time.")
    last = table.names[-1]
    if re.fullmatch(r"column\d+", last) and (digits := table.matches(last, r"^\d+$") & is_data).any():
        raise table.error(int(digits.argmax()), "more cells than the header has names. Are decimal commas unquoted?")
    return is_data


def _are_times(cells: Row) -> list[bool]:
    """A bare number is a time only under a name that says so."""
    says: set[str] = set()
    found = []
    for cell in (cell or "" for cell in cells):
        if re.fullmatch(r"[\d.,]+([eE]\+?\d+)?", cell) and cell.count(".") < 2:
            is_year = "year" in says and bool(re.fullmatch(r"(19|20)\d\d", cell))
            found.append(is_year or bool(says & TIME_CONCEPTS and (COUNTED_TIME.fullmatch(cell) or is_date(cell))))
        else:
            found.append(is_date(cell))
            says |= set() if found[-1] else concepts(cell)
    return found


def _is_long_date(cell: str | None) -> bool:
    return is_date(cell) and not (cell or "").isdecimal()


def _header_rank(row: Row, time: int) -> tuple[bool, int]:
    """A header names the time column as such, or else is the widest row."""
    filled = sum(map(bool, row))
    names_time = filled > 1 and bool(concepts(row[time]) & TIME_CONCEPTS)
    return names_time, 0 if names_time else filled
