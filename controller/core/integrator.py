"""Turns snapshots into the energies of meter intervals.

Between two snapshots, the load is taken to have held its earlier value and the battery its later one. For a recording
that is exact, and at 1 Hz it is as good as any other rule. Time without data counts for nothing: an interval's
energies are the mean powers of its measured part, times its length.
"""

from collections.abc import Iterable
from copy import copy
from operator import add
from typing import NamedTuple, Self

import numpy as np

from controller.core.big_loads import Onset
from controller.core.policy import Interval
from controller.core.snapshot import Snapshot
from models.arrays import Floats, Ints, Number, math_for
from models.days import HOUR_S

LEAST_COVERAGE = 0.8


class OpenInterval(NamedTuple):
    """What has been measured of the interval in progress."""

    start_s: Floats
    start_stored_kwh: Floats
    measured_h: Floats
    load_kwh: Floats
    battery_kwh: Floats
    passed_kwh: Floats
    aside_kwh: Floats


class IntervalIntegrator:
    start_s: Floats
    slot: Ints
    start_stored_kwh: Floats
    remaining_h: float
    measured_h: Number
    load_kwh: Number
    battery_kwh: Number

    def __init__(self, rows: int, interval_s: int) -> None:
        self._interval_s = interval_s
        self._previous: Snapshot | None = None
        self._resumed: OpenInterval | None = None
        self._xp = math_for(rows)
        self._zeros = [self._xp.number(np.zeros(rows))] * 5
        self._set(self._zeros)

    @property
    def open_interval(self) -> OpenInterval | None:
        if self._previous is None:
            return self._resumed
        return OpenInterval(self.start_s, self.start_stored_kwh, *map(self._xp.array, self._totals))

    def resume(self, interval: OpenInterval | None) -> None:
        """Before the first snapshot: carry on with what an earlier run had measured."""
        self._resumed = interval

    def counting_on(self, battery_kwh: Floats) -> Self:
        """To read from: the open interval as if the battery had already taken `battery_kwh` more."""
        ahead = copy(self)
        ahead.battery_kwh = self.battery_kwh + self._xp.number(battery_kwh)
        return ahead

    def advance(self, now: Snapshot, aside_kw: Number | None) -> Interval | None:
        """Account for the time up to `now`. Return the interval that ended in it, if one did.

        `now.load_kw` is the home less `now.big_load_kw`. `aside_kw` of the battery's power went to big loads.
        """
        previous, self._previous = self._previous, now
        xp, time_s = self._xp, now.time_s.item(0)
        elapsed_s = (time_s + now.utc_offset_s.item(0)) % self._interval_s
        self.remaining_h = (self._interval_s - elapsed_s) / HOUR_S
        if previous is not None:
            from_s = previous.time_s.item(0)
            until_s = min(time_s, from_s + previous.hold_s)
            self._add(previous, now, aside_kw, min(until_s, self.start_s.item(0) + self._interval_s) - from_s)
        elif self._resumed is not None:
            self._open(now, xp.number(self._resumed.start_s))
            self.start_stored_kwh = self._resumed.start_stored_kwh
            self._set(map(xp.number, self._resumed[2:]))
        else:
            self._open(now, xp.number(now.time_s) - elapsed_s)

        if abs(time_s - elapsed_s - self.start_s.item(0)) < 0.5:
            return None
        ended = self._close(now)
        self._open(now, xp.number(now.time_s) - elapsed_s)
        if previous is not None:
            self._add(previous, now, aside_kw, until_s - max(from_s, time_s - elapsed_s))
        return ended

    def set_aside(self, onset: Onset, now: Snapshot) -> None:
        """Take the start of a big load off the home's account, as far as it fell within the open interval."""
        if self._previous is not None:
            open_h = abs(now.time_s.item(0) - self.start_s.item(0)) / HOUR_S
            load_kwh, battery_kwh = np.array(onset[1:]) * np.minimum(open_h / np.maximum(onset.hours, 1e-9), 1.0)
            moved = map(self._xp.number, (-load_kwh, -battery_kwh, load_kwh, battery_kwh))
            self._set(map(add, self._totals, (0.0, *moved)))

    def _add(self, earlier: Snapshot, later: Snapshot, aside_kw: Number | None, seconds: float) -> None:
        if seconds <= 0:
            return
        xp, hours = self._xp, seconds / HOUR_S
        load_kw, battery_kw = xp.number(earlier.load_kw), xp.number(later.battery_kw)
        passed_kw = 0.0 if earlier.big_load_kw is None else xp.number(earlier.big_load_kw)
        spared_kw = 0.0 if aside_kw is None else aside_kw
        powers_kw = 1.0, load_kw, battery_kw - spared_kw, passed_kw, spared_kw
        totals = [total + power_kw * hours for total, power_kw in zip(self._totals, powers_kw, strict=True)]
        self._set(xp.where(abs(load_kw + battery_kw) < np.inf, totals, self._totals))

    def _set(self, totals: Iterable[Number]) -> None:
        """The last five fields of `OpenInterval`."""
        self._totals = list(totals)
        self.measured_h, self.load_kwh, self.battery_kwh = self._totals[:3]

    def _open(self, now: Snapshot, start_s: Number) -> None:
        xp, start_s = self._xp, (start_s + 0.5) // 1
        self.start_s = xp.array(start_s)
        self.slot = xp.array((start_s + xp.number(now.utc_offset_s)) // self._interval_s).astype(np.int64)
        self.start_stored_kwh = now.stored_kwh
        self._set(self._zeros)

    def _close(self, now: Snapshot) -> Interval:
        xp, coverage = self._xp, self.measured_h * (HOUR_S / self._interval_s)
        coverage = xp.where(coverage >= LEAST_COVERAGE, coverage, np.nan)
        load_kwh, battery_kwh, passed_kwh, aside_kwh = [total / coverage for total in self._totals[1:]]
        return Interval(
            self.start_s,
            self.slot,
            load_kwh=xp.array(load_kwh),
            grid_kwh=xp.array(load_kwh + battery_kwh),
            stored_kwh=now.stored_kwh,
            passed_kwh=xp.array(passed_kwh),
            aside_kwh=xp.array(aside_kwh),
        )
