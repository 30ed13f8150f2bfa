"""Turns snapshots into the energies of meter intervals.

Between two snapshots, the load is taken to have held its earlier value and the battery its later one. For a recording
that is exact, and at 1 Hz it is as good as any other rule. Time without data counts for nothing: an interval's
energies are the mean powers of its measured part, times its length.
"""

import numpy as np

from controller.core.big_loads import Onset
from controller.core.policy import Interval
from controller.core.snapshot import Snapshot
from models.arrays import Floats, Ints
from models.days import HOUR_S

LEAST_COVERAGE = 0.8


class Ledger:
    start_s: Floats
    slot: Ints
    start_stored_kwh: Floats
    remaining_h: float
    planned_grid_kwh: Floats
    """The last finished interval's reading, less big loads and all that the battery did on their account."""

    def __init__(self, rows: int, interval_s: int) -> None:
        self._interval_s = interval_s
        self._previous: Snapshot | None = None
        self._totals = np.zeros((5, rows))
        """Hours measured, then the energy of the home, the battery, big loads, and the battery on their account."""
        self.measured_h, self.load_kwh, self.battery_kwh = self._totals[:3]

    def advance(self, now: Snapshot, aside_kw: Floats) -> Interval | None:
        """Account for the time up to `now`. Return the interval that ended in it, if one did.

        `now.big_load_kw` is given, and `now.load_kw` is the rest. `aside_kw` of the battery's power went to them.
        """
        previous, self._previous = self._previous, now
        time_s = float(now.time_s[0])
        elapsed_s = (time_s + float(now.utc_offset_s[0])) % self._interval_s
        self.remaining_h = (self._interval_s - elapsed_s) / HOUR_S
        if previous is None:
            self._open(now, elapsed_s)
            return None

        from_s, end_s = float(previous.time_s[0]), float(self.start_s[0]) + self._interval_s
        until_s = min(time_s, from_s + previous.hold_s)
        self._add(previous, now, aside_kw, min(until_s, end_s) - from_s)
        if abs(time_s - elapsed_s + self._interval_s - end_s) < 0.5:
            return None
        ended = self._close(now)
        self._open(now, elapsed_s)
        self._add(previous, now, aside_kw, until_s - max(from_s, time_s - elapsed_s))
        return ended

    def set_aside(self, onset: Onset, now: Snapshot) -> None:
        """Take the start of a big load off the home's account, as far as it fell within the open interval."""
        if self._previous is not None:
            open_h = abs(float(now.time_s[0] - self.start_s[0])) / HOUR_S
            load_kwh, battery_kwh = np.array(onset[1:]) * np.minimum(open_h / np.maximum(onset.hours, 1e-9), 1.0)
            self._totals[1:] += -load_kwh, -battery_kwh, load_kwh, battery_kwh

    def _add(self, earlier: Snapshot, later: Snapshot, aside_kw: Floats, seconds: float) -> None:
        if seconds > 0:
            measured = np.isfinite(earlier.load_kw + later.battery_kw)
            powers_kw = np.array(
                [measured, earlier.load_kw, later.battery_kw - aside_kw, earlier.big_load_kw, aside_kw]
            )
            self._totals += np.where(measured, powers_kw, 0.0) * (seconds / HOUR_S)

    def _open(self, now: Snapshot, elapsed_s: float) -> None:
        self.start_s = np.rint(now.time_s - elapsed_s)
        self.slot = ((self.start_s + now.utc_offset_s) // self._interval_s).astype(np.int64)
        self.start_stored_kwh = now.stored_kwh
        self._totals[:] = 0.0

    def _close(self, now: Snapshot) -> Interval:
        coverage = self.measured_h * (HOUR_S / self._interval_s)
        coverage = np.where(coverage >= LEAST_COVERAGE, coverage, np.nan)
        load_kwh, battery_kwh, passed_kwh, aside_kwh = self._totals[1:] / coverage
        self.planned_grid_kwh = load_kwh + battery_kwh
        return Interval(
            self.start_s, self.slot, load_kwh, self.planned_grid_kwh + aside_kwh, now.stored_kwh, passed_kwh
        )
