"""Stepping (Yang et al., 2012): every reading is a multiple of one step, the one just above or just below the load.

The variants differ in which of the two they prefer. Each takes the other when the battery cannot reach its choice.
"""

from abc import abstractmethod

import numpy as np

from controller.core.keyed_random import chances
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Bools, Floats, clamp

ROUNDING_KWH = 1e-9


class Stepping(Policy):
    def __init__(self, homes: Homes) -> None:
        batteries = homes.batteries
        self._reserve_kwh = batteries.reserve_kwh
        self._usable_kwh = batteries.capacity_kwh - batteries.reserve_kwh
        rating_kwh = np.minimum(batteries.charge_kw, batteries.discharge_kw) * homes.settings.interval_h
        self._step_kwh = np.minimum(rating_kwh, batteries.yield_kwh(self._usable_kwh))  # so one level always fits
        self._chances = chances(homes, "stepping")

    def decide(self, now: Situation) -> Floats:
        steps = now.load_kwh / self._step_kwh
        above_kwh, below_kwh = np.ceil(steps) * self._step_kwh, np.floor(steps) * self._step_kwh
        can_charge = above_kwh <= now.highest_kwh + ROUNDING_KWH
        can_discharge = below_kwh >= now.lowest_kwh - ROUNDING_KWH
        charges = np.where(can_charge == can_discharge, self._prefers_charging(now), can_charge)
        return clamp(np.where(charges, above_kwh, below_kwh), now.lowest_kwh, now.highest_kwh)

    @abstractmethod
    def _prefers_charging(self, now: Situation) -> Bools: ...

    def _fullness(self, now: Situation) -> Floats:
        fullness: Floats = (now.stored_kwh - self._reserve_kwh) / self._usable_kwh
        return fullness

    def _holding_level_or(self, charges: Bools, now: Situation) -> Bools:
        """The side of the last reading's level while that is within a step of the load, and otherwise `charges`."""
        gap_kwh = np.rint(now.last_grid_kwh / self._step_kwh) * self._step_kwh - now.load_kwh
        return np.where(np.abs(gap_kwh) < self._step_kwh, gap_kwh > 0, charges)


class LazyByCharge(Stepping):
    """LS1: hold the level; when it must change, head for half full."""

    def _prefers_charging(self, now: Situation) -> Bools:
        return self._holding_level_or(self._fullness(now) < 0.5, now)


class LazyByCoin(Stepping):
    """LS2: hold the level; when it must change, toss a coin."""

    def _prefers_charging(self, now: Situation) -> Bools:
        return self._holding_level_or(self._chances.at(now.slot) < 0.5, now)


class LazyCharging(Stepping):
    """LC: charge until full, then discharge until empty."""

    def __init__(self, homes: Homes) -> None:
        super().__init__(homes)
        self._charging = np.ones(len(homes.batteries), dtype=bool)

    def observe(self, past: Interval) -> None:
        battery_kwh = past.grid_kwh - past.load_kwh
        self._charging = np.where(np.abs(battery_kwh) > ROUNDING_KWH, battery_kwh > 0, self._charging)

    def _prefers_charging(self, now: Situation) -> Bools:
        return self._charging


class RandomCharging(Stepping):
    """RC: the fuller the battery, the likelier it discharges."""

    def _prefers_charging(self, now: Situation) -> Bools:
        return self._chances.at(now.slot) >= self._fullness(now)
