"""Keeps the history and the cost so far, in memory first: the disk is an SD card."""

import math
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from controller.core.policy import Interval
from controller.core.settings import Settings
from controller.errors import RunError
from controller.service.state_dir import StateDir
from controller.service.store import MOST_INTERVALS, Cost, Row, Store, read_history
from models.arrays import Floats
from models.days import DAY_S

MOST_AT_RISK_S = 900
RELEARNT_DAYS = 56


def utc_offset_s(zone: ZoneInfo, time_s: float) -> float:
    offset = datetime.fromtimestamp(time_s, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


class Journal:
    def __init__(self, state: StateDir, store: Store, settings: Settings, zone: ZoneInfo, idle_loss_w: float) -> None:
        self._state = state
        self._store = store
        self._settings = settings
        self._zone = zone
        self._idle_kwh = idle_loss_w / 1000 * settings.interval_h
        self._unsaved: deque[Row] = deque(maxlen=MOST_INTERVALS)
        self._ticks = self._protected_ticks = 0

    def count_tick(self, *, is_protected: bool) -> None:
        self._ticks += 1
        self._protected_ticks += is_protected

    def add(self, ended: Interval) -> None:
        protected_share = self._protected_ticks / max(self._ticks, 1)
        self._ticks = self._protected_ticks = 0
        energies_kwh = (
            float(ended.load_kwh[0]),
            float((ended.grid_kwh + ended.aside_kwh)[0]),
            float(ended.stored_kwh[0]),
        )
        passed_kwh = np.asarray(ended.passed_kwh).item()
        row = Row(int(ended.start_s[0]), self._settings.interval_s, *energies_kwh, protected_share, passed_kwh)
        if math.isfinite(row.load_kwh):
            self._unsaved.append(row)
            self._add_cost(row)
        if self._unsaved and row.start_s + 2 * row.length_s - self._unsaved[0].start_s > MOST_AT_RISK_S:
            self.save()

    def save(self) -> None:
        if self._store.save(self._unsaved):
            self._unsaved.clear()

    def lessons(self, time_s: float) -> Iterator[Interval]:
        """What a policy relearns from, read a day at a time. Intervals dated by a clock far off fall outside it."""
        until_s = time_s - self._settings.interval_s + 1
        for days_ago in range(RELEARNT_DAYS, 0, -1):
            for row in self._saved(until_s - days_ago * DAY_S, until_s - (days_ago - 1) * DAY_S):
                slot = (row.start_s + int(utc_offset_s(self._zone, row.start_s))) // row.length_s
                values = np.array([[row.start_s], [row.load_kwh], [row.grid_kwh], [row.stored_kwh]], dtype=float)
                yield Interval(values[0], np.array([slot]), *values[1:])

    def last_grid_kwh(self, time_s: float) -> Floats | None:
        """The reading from just before a restart, if there is one."""
        rows = self._saved(time_s - 3 * self._settings.interval_s, time_s)
        return np.array([rows[-1].grid_kwh]) if rows else None

    def _saved(self, since_s: float, until_s: float) -> list[Row]:
        try:
            rows = read_history(self._state, since_s, until_s)
        except RunError:  # The store reports a disk that fails.
            return []
        return [row for row in rows if row.length_s == self._settings.interval_s]

    def _add_cost(self, row: Row) -> None:
        if (tariff := self._settings.tariff) is None:
            return
        times_s = row.start_s + np.arange(30.0, row.length_s, 60)
        price = tariff.import_price(times_s, times_s + utc_offset_s(self._zone, row.start_s)).mean(keepdims=True)
        # The meter cannot tell the inverter's own use from the home's, but a home without a battery would not have it.
        readings_kwh = np.array([row.grid_kwh, row.load_kwh - self._idle_kwh]) + row.passed_kwh
        bill, without_battery = tariff.bill(readings_kwh, price).tolist()
        so_far = self._store.memo.cost or Cost(since_s=row.start_s)
        self._store.memo.cost = Cost(
            since_s=so_far.since_s,
            bill=so_far.bill + bill,
            bill_without_battery=so_far.bill_without_battery + without_battery,
        )
