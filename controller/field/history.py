"""The history in the form of `sim replay --out`."""

import math
from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import numpy as np

from controller.service.recorder import NOT_RUNNING, regridded
from controller.service.store import Row
from controller.tables.trace import DECIMALS, ENERGY_COLUMNS, trace_csv
from models.days import DAY_S

NUMBER_COLUMNS = (*ENERGY_COLUMNS, "protected_share", "passed_kwh", "leaked_bits")
"""`passed_kwh` is the part of `load_kwh` that big loads drew."""
METER_ID = "home"
LONGEST_SPELT_GAP_S = 366 * DAY_S
"""A longer gap comes of a clock that was not set, and would take millions of empty rows."""


def on_one_grid(rows: Sequence[Row], zone: ZoneInfo) -> list[Row]:
    """If the meter interval was changed at some time, the shortest that all of them add up to."""
    return list(regridded(rows, math.lcm(*{row.length_s for row in rows}), zone))


def as_csv(rows: Sequence[Row]) -> str:
    starts_s, numbers, causes = zip(*_lines(rows), strict=True) if rows else ((), (), ())
    columns = np.array(numbers, dtype=float).reshape(-1, len(NUMBER_COLUMNS)).T
    return trace_csv(METER_ID, starts_s, dict(zip(NUMBER_COLUMNS, columns, strict=True)), {"cause": causes})


def _lines(rows: Sequence[Row]) -> Iterator[tuple[int, Sequence[float | None], str]]:
    due_s, was_running = math.inf, False
    for row in rows:
        if 0 < row.start_s - due_s <= LONGEST_SPELT_GAP_S:
            for start_s in range(int(due_s), row.start_s, row.length_s):
                yield start_s, [None] * len(NUMBER_COLUMNS), NOT_RUNNING if was_running else ""
        yield row.start_s, _numbers(row), _cause(row)
        due_s, was_running = row.start_s + row.length_s, row.protected_share is not None


def _numbers(row: Row) -> list[float | None]:
    if row.load_kwh is None or row.grid_kwh is None:
        return [None, None, None, row.stored_kwh, row.protected_share, None, None]
    # Rounded first, so that as written, load and battery add up to grid.
    load_kwh, grid_kwh = (round(kwh + row.passed_kwh, DECIMALS) for kwh in (row.load_kwh, row.grid_kwh))
    energies_kwh = [load_kwh, grid_kwh - load_kwh, grid_kwh, row.stored_kwh]
    return [*energies_kwh, row.protected_share, row.passed_kwh, row.leaked_bits]


def _cause(row: Row) -> str:
    """Format 1 stored none."""
    is_unprotected = row.protected_share is not None and round(row.protected_share, DECIMALS) < 1
    return row.cause or "unknown" * is_unprotected
