"""Forecasters that copy or average the past."""

import numpy as np

from models.arrays import Floats
from models.forecasters.base import Forecaster, History

WINDOWS_IN_DAYS = (1 / 24, 1 / 12, 1 / 6, 1 / 3, 1 / 2, 1, 2, 4, 7)


class PreviousDay(Forecaster):
    def forecast(self, history: History, steps: int) -> Floats:
        return history.repeat(history.per_day, steps)


class PreviousWeek(Forecaster):
    """Until it has seen a week, it repeats the previous day."""

    def forecast(self, history: History, steps: int) -> Floats:
        week = 7 * history.per_day
        return history.repeat(week if len(history.values) >= week else history.per_day, steps)


class FloatingAverage(Forecaster):
    """The mean of a recent window, whose length is the one that best foretold the mean of the horizon."""

    def __init__(self) -> None:
        self._window = 0

    def forecast(self, history: History, steps: int) -> Floats:
        return np.full(steps, history.values[-(self._window or history.per_day) :].mean())

    def fit(self, history: History, steps: int) -> None:
        sums = np.concatenate([[0.0], np.cumsum(history.values)])
        windows = np.ceil(np.array(WINDOWS_IN_DAYS) * history.per_day).astype(int)
        windows = windows[2 * windows + steps < len(sums)]
        if len(windows):
            now = np.arange(windows.max(), len(sums) - steps)
            followed = (sums[now + steps] - sums[now]) / steps
            averages = (sums[now] - sums[now - windows[:, None]]) / windows[:, None]
            self._window = int(windows[np.argmin((averages - followed) ** 2 @ history.known[now])])
