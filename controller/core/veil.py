"""Keeps a faint copy of the load out of the readings.

The smoothest answer to a surprise in the load is a small step in proportion to it, from which an attacker reads the
load. So the reading coasts, on a course that earlier readings have already given away, and the battery alone meets
the surprise. The reading turns only when the best one lies outside a band about that course.

Missing the best reading costs the square of the miss, and showing a surprise leaks the square of the surprise. So the
band is in proportion to the surprise: it is widest in a peak, and the reading catches up in a quiet interval later.
"""

import numpy as np

from controller.core.policy import Homes, Interval, Situation
from controller.core.running_mean import RunningMean
from models.arrays import Floats, clamp, known_or

COASTING = 0.65
"""The share of its last step that a coasting reading repeats."""
WIDTH = 0.25
GENEROSITY = 0.75
"""The band grows with this power of the meter's usual step. At 1 every home would give up the same share of its
smoothness; below that, those with smoothness to spare give up more."""
LEAST_SURPRISE = 0.2
"""As a share of the load's spread."""
MEMORY_DAYS = 7


class Veil:
    def __init__(self, homes: Homes, strength: float) -> None:
        rows = len(homes.batteries)
        self._strength = strength
        self._last_grid_kwh = np.full(rows, np.nan)
        self._means = RunningMean((3, rows), MEMORY_DAYS * homes.settings.per_day)
        self._coast_kwh, self._least_surprise_kwh, self._width = np.zeros((3, rows))

    def over(self, best_kwh: Floats, now: Situation) -> Floats:
        """The reading to show in place of `best_kwh`."""
        band_kwh = self._width * (np.abs(now.load_kwh - now.last_grid_kwh) + self._least_surprise_kwh)
        coasting_kwh = clamp(now.last_grid_kwh + self._coast_kwh, now.lowest_kwh, now.highest_kwh)
        return np.where(np.abs(best_kwh - coasting_kwh) < band_kwh, coasting_kwh, best_kwh)

    def observe(self, past: Interval, needed_step_kwh: Floats) -> None:
        """`needed_step_kwh` is what the load called for. The meter's own steps would count outages too."""
        self._coast_kwh = known_or(COASTING * (past.grid_kwh - self._last_grid_kwh), 0.0)
        self._last_grid_kwh = past.grid_kwh
        departure_kwh = past.load_kwh - self._means.value[0]
        self._means.observe(np.array([past.load_kwh, departure_kwh**2, needed_step_kwh**2]))
        spread_kwh, step_kwh = np.sqrt(self._means.value[1:])
        self._least_surprise_kwh = LEAST_SURPRISE * spread_kwh
        self._width = self._strength * WIDTH * (step_kwh / (spread_kwh + 1e-9)) ** GENEROSITY
