"""Battery health: a slow full charge now and then to balance the cells, and rest while the home stands empty."""

import numpy as np

from controller.core.dice import Schedule, uniforms
from controller.core.policy import Homes, Interval, Situation
from models.arrays import Floats, clamp, known_or
from models.days import DAY_S, HOUR_S

BALANCING_H = 20.0
"""The ramp aims to be full after this long, and gives up `GRACE_H` later."""
GRACE_H = 4.0
EASE_IN_H = 3.0
SHORTEST_RAMP_H = 1.5
FULL_WITHIN = 0.005

AWAY_AFTER_H = 72.0
QUIET_RANGE_KW = 0.25
"""A fridge and a freezer stay within this. Anything that people switch on does not."""
SETTLE_H = 8.0
MEAN_LOAD_H = 8.0


class Care:
    """Adjusts the planner's target. The time of a full charge follows from the home's key, so no restart moves it."""

    def __init__(self, homes: Homes) -> None:
        self._batteries, self._settings = homes.batteries, homes.settings
        self._draws = Schedule(homes, 1, lambda key, cycle: uniforms(key, "balance", cycle, 1))
        self._mean_kwh, self._quiet_low_kwh, self._quiet_high_kwh = np.full((3, len(homes.keys)), np.nan)
        self._started_s = np.full(len(homes.keys), np.nan)
        self._quiet_h = np.zeros(len(homes.keys))
        self._balanced_cycle = np.full(len(homes.keys), -1.0)
        self.balancing = np.zeros(len(homes.keys), dtype=bool)

    def observe(self, past: Interval) -> None:
        hours, demand_kwh = self._settings.interval_h, np.maximum(past.load_kwh, 0.0)
        mean_kwh = known_or(self._mean_kwh, demand_kwh)
        self._mean_kwh = mean_kwh + known_or(demand_kwh - mean_kwh, 0.0) * (hours / MEAN_LOAD_H)
        low_kwh, high_kwh = np.fmin(self._quiet_low_kwh, demand_kwh), np.fmax(self._quiet_high_kwh, demand_kwh)
        active = high_kwh - low_kwh > QUIET_RANGE_KW * hours
        self._quiet_low_kwh, self._quiet_high_kwh = np.where(active, demand_kwh, (low_kwh, high_kwh))
        self._quiet_h = np.where(active, 0.0, self._quiet_h + hours * ~np.isnan(demand_kwh))

    def adjust(self, target_kwh: Floats, now: Situation) -> Floats:
        level_kwh = known_or(self._mean_kwh, now.last_grid_kwh) + np.minimum(now.load_kwh, 0.0)
        if self._settings.rest_when_away:
            target_kwh = self._rest(target_kwh, level_kwh, now)
        if self._settings.balance_every_days:
            target_kwh = self._balance(target_kwh, level_kwh, now)
        return target_kwh

    def _rest(self, target_kwh: Floats, level_kwh: Floats, now: Situation) -> Floats:
        batteries, hours = self._batteries, self._settings.interval_h
        still_quiet = now.load_kwh - self._quiet_low_kwh <= QUIET_RANGE_KW * hours
        half_kwh = (batteries.reserve_kwh + batteries.capacity_kwh) / 2
        resting_kwh = level_kwh + (half_kwh - now.stored_kwh) * (hours / SETTLE_H)
        return np.where(still_quiet & (self._quiet_h >= AWAY_AFTER_H), resting_kwh, target_kwh)

    def _balance(self, target_kwh: Floats, level_kwh: Floats, now: Situation) -> Floats:
        """Each cycle has one charge, which starts at a random time in its first half."""
        cycle_s = self._settings.balance_every_days * DAY_S
        cycle, into_s = np.divmod(now.start_s, cycle_s)
        elapsed_h = (into_s - self._draws.at(cycle.astype(np.int64)) * cycle_s / 2) / HOUR_S
        self._started_s = np.fmin(self._started_s, now.start_s)
        running_h = (now.start_s - self._started_s) / HOUR_S  # a controller never joins a ramp halfway up
        due = (elapsed_h >= 0) & (elapsed_h < np.minimum(BALANCING_H + GRACE_H, running_h))

        full_kwh = self._batteries.capacity_kwh + self._batteries.headroom_kwh
        done = due & (now.stored_kwh >= full_kwh * (1 - FULL_WITHIN))
        self._balanced_cycle = np.where(done, cycle, self._balanced_cycle)
        self.balancing = due & (self._balanced_cycle != cycle)

        missing_kwh = self._batteries.intake_kwh(full_kwh * (1 + 4 * FULL_WITHIN) - now.stored_kwh)
        ramp_kwh = missing_kwh * self._settings.interval_h / np.maximum(BALANCING_H - elapsed_h, SHORTEST_RAMP_H)
        extra_kwh = np.maximum(level_kwh + ramp_kwh - target_kwh, 0.0) * clamp(elapsed_h / EASE_IN_H, 0.0, 1.0)
        return np.where(self.balancing, target_kwh + extra_kwh, target_kwh)
