"""A set of forecasters on one stream, refitted (section 5.5) often at first, then every six weeks and on drift."""

import math

import numpy as np

from models.arrays import Floats
from models.forecasters import Forecasters
from models.forecasters.base import HistoryBuffer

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


class Panel:
    def __init__(self, forecasters: Forecasters, per_day: int, horizon: int) -> None:
        self.forecasters = {name: make() for name, make in forecasters.items()}
        self.horizon = horizon
        self.schedule = RefitSchedule(per_day)
        self._buffer = HistoryBuffer(per_day)
        self._latest: tuple[tuple[int, float], Floats] = (0, math.nan), np.empty(0)

    def records(self, slot: int, x: float) -> Floats:
        """(forecasters, 1 + horizon): the present record `x`, then each forecast."""
        if self._latest[0] != (slot, x):
            history = self._buffer.with_present(slot, x)
            records = np.full((len(self.forecasters), 1 + self.horizon), x)
            for row, (name, forecaster) in zip(records, self.forecasters.items(), strict=True):
                forecast = np.asarray(forecaster.forecast(history, self.horizon), dtype=float)
                if forecast.shape != (self.horizon,) or not math.isfinite(forecast.sum()):
                    raise ValueError(f"forecaster {name} must return {self.horizon} finite numbers")
                row[1:] = forecast
            self._latest = (slot, x), records
        return self._latest[1]

    def observe(self, slot: int, x: float) -> bool:
        """Take in a finished record, or a gap if `x` is NaN. Return whether that led to a refit."""
        self._buffer.record(slot, x)
        if math.isnan(x) or not self.schedule.due_after(x):
            return False
        for forecaster in self.forecasters.values():
            if hasattr(forecaster, "fit"):  # a researcher's class need not inherit from `Forecaster`
                forecaster.fit(self._buffer.finished(), self.horizon)
        return True
