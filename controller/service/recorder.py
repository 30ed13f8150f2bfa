"""Keeps the history and the cost so far, in memory first: the disk is an SD card."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np

from controller.config.devices import BatterySection
from controller.core.integrator import OpenInterval
from controller.core.policy import Homes, Interval
from controller.errors import RunError
from controller.service.costs import CostCounter
from controller.service.state_dir import StateDir
from controller.service.store import MOST_INTERVALS, Progress, Row, Store, read_history
from models.days import DAY_S

log = logging.getLogger(__name__)

MOST_AT_RISK_S = 900
CHECKPOINTS = 6
"""In each interval of `MOST_AT_RISK_S` or more, so that enough of it outlives a crash for it to count."""
RELEARNT_DAYS = 56
NOT_RUNNING = "not-running"


def utc_offset_s(zone: ZoneInfo, time_s: float) -> float:
    offset = datetime.fromtimestamp(time_s, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


def interval_start_s(time_s: float, length_s: int, zone: ZoneInfo) -> int:
    return round(time_s - (time_s + utc_offset_s(zone, time_s)) % length_s)


def regridded(rows: Iterable[Row], length_s: int, zone: ZoneInfo) -> Iterator[Row]:
    """Sorted rows as intervals of `length_s` on the site's clock. A row's energy is spread evenly over it.

    An interval that the rows do not fill is left out.
    """
    start_s = -1
    parts: list[tuple[Row, float]] = []
    for row in rows:
        if row.length_s == length_s:
            yield row
            continue
        end_s = row.start_s + row.length_s
        for each_s in range(interval_start_s(row.start_s, length_s, zone), end_s, length_s):
            start_s, parts = each_s, parts if each_s == start_s else []
            parts.append((row, (min(end_s, start_s + length_s) - max(row.start_s, start_s)) / row.length_s))
            if round(sum(part.length_s * share for part, share in parts)) == length_s:
                yield _sum(start_s, length_s, parts)


def _sum(start_s: int, length_s: int, parts: Sequence[tuple[Row, float]]) -> Row:
    def total(name: str) -> float:
        return sum((getattr(row, name) or 0.0) * share for row, share in parts)

    is_known = all(row.load_kwh is not None for row, _ in parts)
    protected_s = sum((row.protected_share or 0.0) * row.watched_s * share for row, share in parts)
    watched_s = total("watched_s")
    exposed_s = {row: row.length_s - (row.protected_share or 0.0) * row.watched_s for row, _ in parts if row.cause}
    return Row(
        start_s,
        length_s,
        load_kwh=total("load_kwh") if is_known else None,
        grid_kwh=total("grid_kwh") if is_known else None,
        stored_kwh=parts[-1][0].stored_kwh,
        protected_share=min(protected_s / watched_s, 1.0) if watched_s else None,
        passed_kwh=total("passed_kwh"),
        aside_kwh=total("aside_kwh"),
        observed_s=None if math.isclose(watched_s, length_s) or not watched_s else watched_s,
        cause=max(exposed_s, key=exposed_s.__getitem__).cause if exposed_s else None,
        leaked_bits=total("leaked_bits") if all(row.leaked_bits is not None for row, _ in parts) else None,
    )


def as_interval(row: Row, zone: ZoneInfo) -> Interval:
    slot = (row.start_s + int(utc_offset_s(zone, row.start_s))) // row.length_s
    energies_kwh = (row.load_kwh, row.grid_kwh, row.stored_kwh, row.passed_kwh, row.aside_kwh)
    start_s, load_kwh, grid_kwh, stored_kwh, passed_kwh, aside_kwh = np.array([(row.start_s, *energies_kwh)], float).T
    return Interval(start_s, np.array([slot]), load_kwh, grid_kwh - aside_kwh, stored_kwh, passed_kwh, aside_kwh)


class HistoryRecorder:
    """Every interval in which the service ran gets a row, with or without readings."""

    def __init__(self, state: StateDir, store: Store, homes: Homes, zone: ZoneInfo, battery: BatterySection) -> None:
        self._state = state
        self._store = store
        self._settings = settings = homes.settings
        self._zone = zone
        self._battery = battery
        last_day = partial(self.past_intervals, span_s=DAY_S)
        self._costs = settings.tariff and CostCounter(homes, settings.tariff, battery.idle_loss_w, last_day)
        self._solar_w: list[float] = []
        self._unsaved: deque[Row] = deque(maxlen=MOST_INTERVALS)
        saved = store.persistent.progress
        self._progress = saved if saved and saved.length_s == settings.interval_s else None
        self._observed_s, self._protected_s = (saved.observed_s, saved.protected_s) if saved else (0.0, 0.0)
        self._exposed_s = dict(saved.exposed_s) if saved else {}
        self._start_s = self._progress.start_s if self._progress else None
        self._checkpoint = -1
        self._unsaved_leaks: deque[tuple[int, float]] = deque(maxlen=MOST_INTERVALS)
        self._days_leaks: dict[int, float] | None = None
        """The leaked bits of the last 24 hours, by the start of their interval."""
        self.unread_days = 0
        self.leaked_bits_per_day: float | None = None

    @property
    def open_interval(self) -> OpenInterval | None:
        """What the last run had measured of the interval that it stopped in."""
        if self._progress is None or not self._progress.measured:
            return None
        return OpenInterval(*np.array([[self._progress.start_s, *self._progress.measured]], float).T)

    def record(
        self,
        time_s: float,
        elapsed_s: float,
        *,
        exposed_by: str | None,
        ended: Interval | None,
        solar_w: float | None = None,
    ) -> bool:
        """Account for the `elapsed_s` since the last tick. Say whether it is time to `save`."""
        length_s = self._settings.interval_s
        start_s = interval_start_s(time_s, length_s, self._zone)
        self._count(elapsed_s - (within_s := min(elapsed_s, time_s - start_s)), exposed_by)
        if has_ended := start_s != self._start_s:
            if self._start_s is not None:
                self._add(self._start_s, ended)
            self._start_s, self._observed_s, self._protected_s = start_s, 0.0, 0.0
            self._solar_w.clear()
            self._exposed_s = {}
        self._count(within_s, exposed_by)
        if solar_w is not None:
            self._solar_w.append(solar_w)

        if length_s < MOST_AT_RISK_S:
            return has_ended and bool(self._unsaved) and start_s + length_s - self._unsaved[0].start_s > MOST_AT_RISK_S
        before, self._checkpoint = self._checkpoint, int(time_s * CHECKPOINTS // length_s)
        return has_ended or self._checkpoint != before

    def record_leaks(self, leaks: Mapping[int, float], time_s: float) -> None:
        """Take in the leaked bits of intervals that have ended, and bring `leaked_bits_per_day` up to date."""
        since_s, length_s = time_s - DAY_S - self._settings.interval_s, self._settings.interval_s
        if self._days_leaks is None:
            self._days_leaks = {}
            with suppress(RunError):  # The relearning reports it.
                rows = regridded(read_history(self._state, since_s, time_s), length_s, self._zone)
                self._days_leaks = {row.start_s: row.leaked_bits for row in rows if row.leaked_bits is not None}
        elif not leaks and next(iter(self._days_leaks), math.inf) > since_s:
            return
        self._unsaved_leaks.extend(leaks.items())
        known = sorted({**self._days_leaks, **leaks}.items())
        self._days_leaks = {start_s: bits for start_s, bits in known if since_s < start_s < time_s}
        # One interval's share may be negative, but information is not.
        mean_bits = max(statistics.fmean(self._days_leaks.values()), 0.0) if self._days_leaks else None
        self.leaked_bits_per_day = None if mean_bits is None else mean_bits * self._settings.per_day

    def save(self, open_interval: OpenInterval | None) -> None:
        if self._start_s is not None:
            is_ours = open_interval is not None and open_interval.start_s.item() == self._start_s
            measured = [value.item() for value in open_interval[1:]] if open_interval and is_ours else []
            self._store.persistent.progress = Progress(
                start_s=self._start_s,
                length_s=self._settings.interval_s,
                observed_s=self._observed_s,
                protected_s=self._protected_s,
                exposed_s=self._exposed_s,
                measured=tuple(value if math.isfinite(value) else None for value in measured),
            )
        if self._store.save(self._unsaved, self._unsaved_leaks):
            self._unsaved.clear()
            self._unsaved_leaks.clear()

    def past_intervals(self, time_s: float, span_s: float = RELEARNT_DAYS * DAY_S) -> Iterator[Interval]:
        """What to relearn from, at the present interval length. Any thread may go through it.

        Intervals dated by a clock far off fall outside it.
        """
        length_s, unsaved = self._settings.interval_s, list(self._unsaved)
        until_s = unsaved[0].start_s if unsaved and unsaved[0].start_s < time_s else time_s
        since_s = time_s - min(span_s, MOST_INTERVALS * length_s)

        def rows() -> Iterator[Row]:
            for from_s in np.arange(since_s, until_s, DAY_S).tolist():  # A day at a time, to spare the memory.
                try:
                    yield from read_history(self._state, from_s, min(from_s + DAY_S, until_s))
                except RunError as error:
                    if not self.unread_days:
                        log.error("Cannot relearn: %s", error)
                    self.unread_days += 1
            yield from (row for row in unsaved if row.start_s >= since_s)

        return (
            as_interval(row, self._zone)
            for row in regridded(rows(), length_s, self._zone)
            if row.start_s + length_s <= time_s + 1
        )

    def _count(self, seconds: float, exposed_by: str | None) -> None:
        self._observed_s += seconds
        if exposed_by is None:
            self._protected_s += seconds
        elif seconds > 0:
            self._exposed_s[exposed_by] = self._exposed_s.get(exposed_by, 0.0) + seconds

    def _add(self, start_s: int, ended: Interval | None) -> None:
        if not self._observed_s:
            return
        length_s, share = self._settings.interval_s, min(self._protected_s / self._observed_s, 1.0)
        row = Row(start_s, length_s, None, None, protected_share=share, observed_s=min(self._observed_s, length_s))
        if ended and ended.start_s.item() == start_s and math.isfinite(load_kwh := ended.load_kwh.item()):
            passed_kwh, aside_kwh = (np.asarray(kwh).item() for kwh in (ended.passed_kwh, ended.aside_kwh))
            grid_kwh, stored_kwh = ended.grid_kwh.item() + aside_kwh, ended.stored_kwh.item()
            row = row._replace(
                load_kwh=load_kwh, grid_kwh=grid_kwh, stored_kwh=stored_kwh, passed_kwh=passed_kwh, aside_kwh=aside_kwh
            )
            solar_kwh = statistics.fmean(self._solar_w) / 1000 * self._settings.interval_h if self._solar_w else None
            row = row._replace(soc_percent=self._battery.soc_percent(stored_kwh), solar_kwh=solar_kwh)
            if self._costs:
                self._store.persistent.cost = self._costs.add(self._store.persistent.cost, ended)
        exposed_s = self._exposed_s | ({NOT_RUNNING: absent_s} if (absent_s := length_s - self._observed_s) > 1 else {})
        self._unsaved.append(row._replace(cause=max(exposed_s, key=exposed_s.__getitem__, default=None)))
