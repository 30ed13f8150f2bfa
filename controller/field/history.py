"""The history in the form of `sim replay --out`."""

import math
import statistics
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from controller.service.journal import utc_offset_s
from controller.service.store import Row
from models.days import DAY_S

COLUMNS = ("meter_id", "time", "load_kwh", "battery_kwh", "grid_kwh", "stored_kwh", "protected_share")
METER_ID = "home"
DECIMALS = 6
LONGEST_SPELT_GAP_S = 366 * DAY_S
"""A longer gap comes of a clock that was not set, and would take millions of empty rows."""


def on_one_grid(rows: Sequence[Row], zone: ZoneInfo) -> list[Row]:
    """If the meter interval was changed at some time, the shortest that all of them add up to."""
    return summed(rows, math.lcm(*{row.length_s for row in rows}), zone)


def summed(rows: Sequence[Row], length_s: int, zone: ZoneInfo) -> list[Row]:
    """Sorted rows, added up to intervals on the site's clock. One that they do not fill is left out."""
    if all(row.length_s == length_s for row in rows):
        return list(rows)

    def start_of_interval(row: Row) -> int:
        return row.start_s - int(row.start_s + utc_offset_s(zone, row.start_s)) % length_s

    intervals = ((start_s, list(parts)) for start_s, parts in groupby(rows, start_of_interval))
    return [
        _sum(start_s, length_s, parts)
        for start_s, parts in intervals
        if sum(part.length_s for part in parts) == length_s
    ]


def _sum(start_s: int, length_s: int, parts: list[Row]) -> Row:
    shares = [part.protected_share for part in parts if part.protected_share is not None]
    return Row(
        start_s=start_s,
        length_s=length_s,
        load_kwh=sum(part.load_kwh for part in parts),
        grid_kwh=sum(part.grid_kwh for part in parts),
        stored_kwh=parts[-1].stored_kwh,
        protected_share=statistics.fmean(shares) if shares else None,
        passed_kwh=sum(part.passed_kwh for part in parts),
    )


def as_csv(rows: Sequence[Row]) -> str:
    return "".join(",".join(cells) + "\n" for cells in (COLUMNS, *_lines(rows)))


def _lines(rows: Sequence[Row]) -> Iterator[list[str]]:
    due_s = math.inf
    for row in rows:
        if 0 < row.start_s - due_s <= LONGEST_SPELT_GAP_S:
            for start_s in range(int(due_s), row.start_s, row.length_s):
                yield _cells(start_s, [None] * (len(COLUMNS) - 2))
        # Rounded first, so that as written, load and battery add up to grid.
        load_kwh, grid_kwh = (round(kwh + row.passed_kwh, DECIMALS) for kwh in (row.load_kwh, row.grid_kwh))
        yield _cells(row.start_s, [load_kwh, grid_kwh - load_kwh, grid_kwh, row.stored_kwh, row.protected_share])
        due_s = row.start_s + row.length_s


def _cells(start_s: int, numbers: Sequence[float | None]) -> list[str]:
    stamp = datetime.fromtimestamp(start_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [METER_ID, stamp, *("" if number is None else f"{number:z.{DECIMALS}f}" for number in numbers)]
