"""When each row's interval was: on which clock its stamp is, and which end of the interval it marks."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from controller.tables.header import NoTimesError
from controller.tables.stamps import Stamps, TimeColumns, parse_stamps
from controller.tables.table import AmbiguousError
from controller.tables.words import VOCABULARY, language_of
from models.arrays import Ints
from models.days import DAY_S, HOUR_S
from sim.recordings.cells import PolarsTable
from sim.recordings.dataset import duration_text
from sim.recordings.read_options import ReadOptions
from sim.recordings.tabular.layouts import Layout


@dataclass(frozen=True)
class RowTimes:
    wall_s: Ints
    early_s: Ints
    late_s: Ints
    """The two Unix times that each stamp may mean. They differ only in a repeated hour."""
    at_end: bool
    to_end_s: Ints
    """From each stamp to its interval's end, where the stamps are said to be starts, and zero otherwise."""
    stamp_zone: str
    timezone: str
    """The home's."""
    utc_offset_s: int | None
    """Of the home's clock, if that is known."""


def timing_of(
    table: PolarsTable, ways: list[TimeColumns], layout: Layout, options: ReadOptions
) -> tuple[PolarsTable, RowTimes]:
    """The table loses the rows that add up a day."""
    language = language_of(table.names)
    stamps = parse_stamps(
        table, ways, options.date_order, layout.date_order or (None if language == "english" else "dmy")
    )
    if stamps.length_s is not None and (stamps.length_s <= HOUR_S).mean() >= 0.5:
        rows = np.flatnonzero(~(stamps.length_s >= DAY_S - HOUR_S))
        table, stamps = table.take(rows), stamps.take(rows)
    spacings_s = np.diff(np.unique(stamps.wall_s[:100_000])).astype(np.int64)
    if len(spacings_s) and spacings_s.min() > 3 * HOUR_S:
        apart = duration_text(int(spacings_s.min()))
        raise NoTimesError(f"{table.place(0)}: readings are {apart} apart. Hourly or finer ones are needed.")
    step_s = int(np.median(spacings_s)) if len(spacings_s) else 0

    named_zone = stamps.zone.key if isinstance(stamps.zone, ZoneInfo) else None
    timezone = options.home_clock(named_zone or layout.timezone or VOCABULARY["clocks"].get(language, "UTC"))
    stamp_zone = layout.stamp_zone or options.timezone or layout.timezone or timezone
    edge = options.stamps or stamps.edge or layout.stamps or _edge_by_days(table.source, stamps, step_s, timezone)
    lengths_s = np.full(len(table), step_s) if stamps.length_s is None else np.nan_to_num(stamps.length_s, nan=step_s)
    lengths_s = (lengths_s - 1) % HOUR_S // 60 * 60 + 60  # Without a clock change, and with 14:59 as 15:00.
    if timezone != "UTC":
        utc_offset_s: int | None = _utc_offset_s(int(stamps.wall_s[0]), timezone)
    elif np.isnan(stamps.offset_s[0]):
        utc_offset_s = None if stamps.zone or layout.timezone or layout.stamp_zone else 0
    else:
        utc_offset_s = int(stamps.offset_s[0]) or None
    return table, RowTimes(
        stamps.wall_s,
        *stamps.unix_times(ZoneInfo(stamp_zone), edge == "end"),
        at_end=edge == "end",
        to_end_s=lengths_s.astype(np.int64) * (stamps.edge == edge == "start"),
        stamp_zone=stamp_zone,
        timezone=timezone,
        utc_offset_s=utc_offset_s,
    )


def _edge_by_days(source: str, stamps: Stamps, step_s: int, timezone: str) -> str:
    """Days that run from 00:15 to 24:00 are stamped at the end."""
    rows = [stamps.wall_s.argmin(), stamps.wall_s.argmax()]
    if not 300 <= step_s <= HOUR_S or np.ptp(stamps.wall_s) < DAY_S / 2:
        return "start"
    is_utc = (stamps.offset_s[rows] == 0).all() or str(stamps.zone) == "UTC"
    first_s, last_s = ((at_s + is_utc * _utc_offset_s(at_s, timezone)) % DAY_S for at_s in stamps.wall_s[rows].tolist())
    if first_s == 0 or last_s == DAY_S - step_s:
        return "start"
    if first_s == step_s and last_s == 0 and stamps.offset_s[rows[0]] != step_s:  # Or else they are days of UTC.
        return "end"
    if first_s == step_s or (is_utc and first_s % HOUR_S == step_s and last_s % HOUR_S == 0):
        starts = {"start": first_s, "end": first_s - step_s}
        raise AmbiguousError(
            f"{source}: do the stamps mark the start or the end of each interval?",
            {f"--stamps {edge}": f"the first begins at {timedelta(seconds=at_s)}" for edge, at_s in starts.items()},
        )
    return "start"


def _utc_offset_s(time_s: int, timezone: str) -> int:
    return int((datetime.fromtimestamp(time_s, ZoneInfo(timezone)).utcoffset() or timedelta()).total_seconds())
