"""Battery health: a slow full charge now and then to balance the cells, and rest while the home stands empty."""

import numpy as np

from controller.core.keyed_random import KeyedSeries, uniforms
from controller.core.policy import Homes, Interval, MaintenanceRequest, Situation
from models.arrays import Bools, Floats, clamp, known_or
from models.days import DAY_S, HOUR_S

BALANCING_H = 20.0
"""The ramp aims to be full after this long, and gives up `GRACE_H` later."""
GRACE_H = 4.0
EASE_IN_H = 3.0
SHORTEST_RAMP_H = 1.5
FULL_WITHIN = 0.005

AWAY_AFTER_H = 24.0
QUIET_RANGE_KW = 0.25
"""A fridge and a freezer stay within this. Anything that people switch on does not."""
SETTLE_H = 8.0
MEAN_LOAD_H = 8.0


class BatteryMaintenance:
    """Asks for a range of readings. All that it knows comes from finished intervals and the home's key."""

    def __init__(self, homes: Homes) -> None:
        rows = len(homes.keys)
        self._batteries, self._settings = homes.batteries, homes.settings
        self._full_kwh = homes.batteries.capacity_kwh + homes.batteries.headroom_kwh
        self._draws = KeyedSeries(homes, 1, lambda key, cycle: uniforms(key, "balance", cycle, 1))
        self._mean_kwh, self._quiet_low_kwh, self._quiet_high_kwh, self._first_s = np.full((4, rows), np.nan)
        self._quiet_h = np.zeros(rows)
        self._balanced_cycle = np.full(rows, -1.0)
        self.balancing = np.zeros(rows, dtype=bool)

    def observe(self, past: Interval) -> None:
        hours, demand_kwh = self._settings.interval_h, np.maximum(past.load_kwh, 0.0)
        mean_kwh = known_or(self._mean_kwh, demand_kwh)
        self._mean_kwh = mean_kwh + known_or(demand_kwh - mean_kwh, 0.0) * (hours / MEAN_LOAD_H)
        low_kwh, high_kwh = np.fmin(self._quiet_low_kwh, demand_kwh), np.fmax(self._quiet_high_kwh, demand_kwh)
        active = high_kwh - low_kwh > QUIET_RANGE_KW * hours
        self._quiet_low_kwh, self._quiet_high_kwh = np.where(active, demand_kwh, (low_kwh, high_kwh))
        self._quiet_h = np.where(active, 0.0, self._quiet_h + hours * ~np.isnan(demand_kwh))
        self._first_s = np.fmin(self._first_s, past.start_s)
        if self._settings.balance_every_days:
            cycle, _, due = self._ramp(past.start_s)
            is_done = (past.stored_kwh >= self._full_kwh * (1 - FULL_WITHIN)) | self._is_away()
            self._balanced_cycle = np.where(due & is_done, cycle, self._balanced_cycle)

    def maintenance(self, now: Situation) -> MaintenanceRequest | None:
        """None if no home needs anything."""
        batteries, hours = self._batteries, self._settings.interval_h
        resting = self._is_away() & (now.load_kwh - self._quiet_low_kwh <= QUIET_RANGE_KW * hours)
        elapsed_h = np.zeros(len(resting))
        if self._settings.balance_every_days:
            cycle, elapsed_h, due = self._ramp(now.start_s)
            self.balancing = due & (self._balanced_cycle != cycle) & ~resting
        if not (resting | self.balancing).any():
            return None

        level_kwh = known_or(self._mean_kwh, now.last_grid_kwh) + np.minimum(now.load_kwh, 0.0)
        half_kwh = (batteries.reserve_kwh + batteries.capacity_kwh) / 2
        resting_kwh = level_kwh + (half_kwh - now.stored_kwh) * (hours / SETTLE_H)
        missing_kwh = batteries.intake_kwh(self._full_kwh * (1 + 4 * FULL_WITHIN) - now.stored_kwh)
        ramp_kwh = level_kwh + missing_kwh * hours / np.maximum(BALANCING_H - elapsed_h, SHORTEST_RAMP_H)
        return MaintenanceRequest(
            np.where(resting, resting_kwh, ramp_kwh),
            np.where(resting, resting_kwh, np.inf),
            np.where(resting, 1.0, self.balancing * clamp(elapsed_h / EASE_IN_H, 0.0, 1.0)),
            self.balancing,
            resting,
        )

    def _is_away(self) -> Bools:
        """A full charge is skipped then, since an empty home would take weeks to use it up."""
        return (self._quiet_h >= AWAY_AFTER_H) & self._settings.rest_when_away

    def _ramp(self, start_s: Floats) -> tuple[Floats, Floats, Bools]:
        """The cycle, the hours since its charge began, and whether that is under way.

        Each cycle has one charge, which starts at a secret time in its first half. A new gateway never joins one
        halfway up.
        """
        cycle_s = self._settings.balance_every_days * DAY_S
        cycle, into_s = np.divmod(start_s, cycle_s)
        elapsed_h = (into_s - self._draws.at(cycle.astype(np.int64)) * cycle_s / 2) / HOUR_S
        known_h = (start_s - self._first_s) / HOUR_S
        return cycle, elapsed_h, (elapsed_h >= 0) & (elapsed_h < np.minimum(BALANCING_H + GRACE_H, known_h))
