"""Blurs the faint copy of the load that survives in smooth readings.

A smooth policy answers every surprise with a small step, and a meter that counts watt-hours shows those steps. Secret
noise on each step buries the smallest. It adds about `SHARE²` to the roughness.
"""

import numpy as np

from controller.core.policies.decoy_dice import chances
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats, clamp

SHARE = 0.14
"""The noise's deviation, as a share of the typical step between readings."""
MEMORY_DAYS = 14
UNIFORM_DEVIATION = 12**-0.5


class Dithered(Policy):
    def __init__(self, homes: Homes, inner: Policy) -> None:
        rows = len(homes.batteries)
        self._inner = inner
        self._chances = chances(homes, "dither")
        self._memory = MEMORY_DAYS * homes.settings.per_day
        self._last_kwh = np.full(rows, np.nan)
        self._roughness, self._steps_seen = np.zeros((2, rows))

    def decide(self, now: Situation) -> Floats:
        noise = (self._chances.at(now.start_s) - 0.5) * (SHARE / UNIFORM_DEVIATION)
        return clamp(self._inner.decide(now) + noise * np.sqrt(self._roughness), now.lowest_kwh, now.highest_kwh)

    def observe(self, past: Interval) -> None:
        self._inner.observe(past)
        step_kwh, self._last_kwh = past.grid_kwh - self._last_kwh, past.grid_kwh
        known = step_kwh == step_kwh
        self._steps_seen += known
        # The rough first days of a new policy are forgotten faster than a plain mean would.
        memory = np.minimum(1 + self._steps_seen / 4, self._memory)
        self._roughness += np.where(known, (step_kwh**2 - self._roughness) / memory, 0.0)

    def weights(self) -> dict[str, Floats]:
        return self._inner.weights()
