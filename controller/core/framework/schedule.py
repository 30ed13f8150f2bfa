"""When to refit (section 5.5): often at first, then every six weeks, and whenever the stream drifts."""

import numpy as np

EARLY_REFIT_DAYS = (1, 3, 7, 14, 28)
REFIT_EVERY_DAYS = 42
LEAST_DAYS_TO_JUDGE = 7
DRIFT_ALLOWANCE = 1.0
DRIFT_ALARM = 6.0
"""A two-sided CUSUM of daily means, in standard deviations of the usual days."""
LARGEST_DAILY_EVIDENCE = 3.5
"""So that it takes three odd days to raise the alarm, however odd they are."""


class RefitSchedule:
    def __init__(self, per_day: int) -> None:
        self._per_day = per_day
        self._today: list[float] = []
        self._daily_means: list[float] = []
        self._evidence = np.zeros(2)
        self.days = 0
        self.drifts = 0

    def due_after(self, value: float) -> bool:
        """Count one more record, which is not a gap, and say whether to refit now."""
        self._today.append(value)
        if len(self._today) < self._per_day:
            return False
        mean, self._today = float(np.mean(self._today)), []
        self.days += 1
        drifted = self._drifted(mean)
        return drifted or self.days in EARLY_REFIT_DAYS or self.days % REFIT_EVERY_DAYS == 0

    def _drifted(self, mean: float) -> bool:
        usual = self._daily_means[-REFIT_EVERY_DAYS:]
        if len(usual) >= LEAST_DAYS_TO_JUDGE:
            spread = max(float(np.std(usual)), 0.05 * float(np.mean(np.abs(usual))), 1e-9)
            deviation = np.clip((mean - np.mean(usual)) / spread, -LARGEST_DAILY_EVIDENCE, LARGEST_DAILY_EVIDENCE)
            self._evidence = np.maximum(self._evidence + np.array([deviation, -deviation]) - DRIFT_ALLOWANCE, 0.0)
        if self._evidence.max() > DRIFT_ALARM:
            self._daily_means, self._evidence = [], np.zeros(2)
            self.drifts += 1
            return True
        if self._evidence.max() < LARGEST_DAILY_EVIDENCE - DRIFT_ALLOWANCE:  # suspect days must not become the norm
            self._daily_means = [*usual, mean]
        return False
