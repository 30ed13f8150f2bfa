"""Loads too big to hide, such as a car charger: they would empty the battery and show anyway.

They pass through to the grid, and the controller hides the rest of the home as if they were not there.
"""

import numpy as np

from controller.core.settings import HOUR_S
from controller.core.snapshot import Snapshot
from models.arrays import Floats, clamp, known_or

CONFIRM_S = 720.0
"""Longer than a shower, which is as strong as a charger but small enough in energy to hide."""
USUAL_MEMORY_H = 3.0
STAY_ON_SHARE = 0.7
LEVELS_KEPT = 9


class BigLoads:
    """Reads the second meter where there is one. Otherwise a big load is a lasting rise of `threshold_kw`."""

    def __init__(self, rows: int, threshold_kw: float) -> None:
        self._threshold_kw = threshold_kw
        self._usual_kw = np.full(rows, np.nan)
        self._high_s = np.zeros(rows)
        self._levels_kw = np.full((rows, LEVELS_KEPT), np.nan)
        self._level_kw = np.zeros(rows)
        self._time_s = np.nan

    def power_kw(self, now: Snapshot) -> Floats:
        """The part of the load to leave alone."""
        time_s, before_s = float(now.time_s[0]), self._time_s
        self._time_s, step_s = time_s, min(now.hold_s, abs(time_s - before_s))
        usual_kw = known_or(self._usual_kw, np.minimum(now.load_kw, self._threshold_kw / 4))
        rise_kw = now.load_kw - usual_kw
        detected_kw = np.zeros_like(rise_kw)
        if self._high_s.any() or (rise_kw >= self._threshold_kw).any():
            detected_kw = self._detect(rise_kw, step_s)
        big_kw = detected_kw if now.big_load_kw is None else known_or(np.maximum(now.big_load_kw, 0.0), detected_kw)
        change_kw = np.where((rise_kw == rise_kw) & (self._high_s == 0), rise_kw - big_kw, 0.0)
        self._usual_kw = usual_kw + change_kw * (step_s / (step_s + USUAL_MEMORY_H * HOUR_S))
        return big_kw

    def _detect(self, rise_kw: Floats, step_s: float) -> Floats:
        """A charger draws a steady power, so only its usual level passes and the home's changes on top stay hidden."""
        was_on, periods = self._high_s >= CONFIRM_S, self._high_s // CONFIRM_S
        high = rise_kw >= self._threshold_kw * np.where(was_on, STAY_ON_SHARE, 1.0)
        self._high_s = np.where(high, self._high_s + step_s, 0.0)
        sampled = self._high_s // CONFIRM_S > periods
        self._levels_kw[sampled] = np.column_stack([rise_kw[sampled], self._levels_kw[sampled, :-1]])
        if sampled.any():
            self._level_kw[sampled] = np.nanmedian(self._levels_kw[sampled], axis=1)
        passing = was_on | (self._high_s >= CONFIRM_S)  # `was_on` covers the row in which it stops
        return np.where(passing & (rise_kw == rise_kw), clamp(rise_kw, 0.0, self._level_kw), 0.0)
