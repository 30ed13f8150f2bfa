"""Hides the home, not the sun.

A smooth policy spends the battery on the sun's ramps and answers every change of net load with a small step. The
weather is public, so an attacker takes the sun out of those steps and is left with the household. A reading that stands
still says nothing. So a home that exports holds its reading, and moves it only in rare, large steps. While the sun
keeps its battery well filled, the reading to hold is zero: that hides the most hours for the room that is left.

The policy sees net load alone. A home that has never exported gets the inner policy's answers unchanged.
"""

import numpy as np

from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.running_mean import RunningMean
from models.arrays import Floats, clamp

MEMORY_DAYS = 7
SUNNY_SHARE = 0.08
"""A home whose load is negative for this share of the time holds as firmly as any."""
HOLD_WITHIN = 1.0
"""In typical changes of the net load."""
SELF_SUPPLYING_SHARE = 0.2
WELL_FILLED = 0.6
"""A home with that share of negative load aims at zero while its battery is fuller than this."""


class SunAware(Policy):
    def __init__(self, homes: Homes, inner: Policy) -> None:
        rows = len(homes.batteries)
        self._inner = inner
        reserve_kwh = homes.batteries.reserve_kwh
        self._well_filled_kwh = reserve_kwh + WELL_FILLED * (homes.batteries.capacity_kwh - reserve_kwh)
        self._last_load_kwh = np.full(rows, np.nan)
        self._means = RunningMean((2, rows), MEMORY_DAYS * homes.settings.per_day)

    def decide(self, now: Situation) -> Floats:
        wanted_kwh, held_kwh = self._inner.decide(now), now.last_grid_kwh
        load_roughness, exporting_share = self._means.value
        if not np.count_nonzero(exporting_share):
            return wanted_kwh
        firmness = np.minimum(exporting_share / SUNNY_SHARE, 1.0)
        band_kwh = HOLD_WITHIN * firmness * np.sqrt(load_roughness)
        can_hold = (now.lowest_kwh <= held_kwh) & (held_kwh <= now.highest_kwh)
        holds = can_hold & (np.abs(wanted_kwh - held_kwh) < band_kwh)
        self_supplying = (exporting_share > SELF_SUPPLYING_SHARE) & (now.stored_kwh > self._well_filled_kwh)
        nearest_zero_kwh = clamp(np.zeros_like(held_kwh), now.lowest_kwh, now.highest_kwh)
        return np.where(self_supplying, nearest_zero_kwh, np.where(holds, held_kwh, wanted_kwh))

    def observe(self, past: Interval) -> None:
        self._inner.observe(past)
        step_kwh, self._last_load_kwh = past.load_kwh - self._last_load_kwh, past.load_kwh
        self._means.observe(np.where(np.isnan(step_kwh), np.nan, (step_kwh**2, past.load_kwh < 0)))

    def weights(self) -> dict[str, Floats]:
        return self._inner.weights()
