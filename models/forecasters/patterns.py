"""Pattern sequence-based forecasting (Martínez-Álvarez et al., 2011).

Days are clustered. The forecast for a day is the mean of the days that followed the same run of clusters before.
"""

from itertools import product
from typing import ClassVar

import numpy as np

from models.arrays import Floats, Ints
from models.days import weekday
from models.forecasters.base import Forecaster, History

CLUSTER_COUNTS = (2, 3, 4, 6)
RUN_LENGTHS = (1, 2, 3, 5)
VALIDATION_SHARE = 0.3
K_MEANS_ROUNDS = 10


class PatternSequence(Forecaster):
    same_weekday_only: ClassVar[bool] = False

    def __init__(self) -> None:
        self._centres = np.empty((0, 0))
        self._run_length = 1
        self._made_for = (0, 0)
        self._coming = np.empty(0)

    def forecast(self, history: History, steps: int) -> Floats:
        today, elapsed = divmod(history.slot, history.per_day)
        if self._made_for != (today, steps):
            days, weekdays = _whole_days(history)
            if not len(days):
                return history.repeat(history.per_day, steps)
            for _ in range(2 + steps // history.per_day):
                following = self._following(days, weekdays, _labels(days, self._centres), self._run_length)
                days, weekdays = np.vstack([days, following]), np.append(weekdays, (weekdays[-1] + 1) % 7)
            self._made_for, self._coming = (today, steps), days[-2 - steps // history.per_day :].ravel()
        return self._coming[elapsed + 1 : elapsed + 1 + steps]

    def fit(self, history: History, steps: int) -> None:
        """Choose the cluster count and run length that would have forecast the latest days best."""
        days, weekdays = _whole_days(history)
        trials = range(len(days) - int(VALIDATION_SHARE * len(days)), len(days))
        if not trials:
            return
        clusterings = [_k_means(days, count) for count in CLUSTER_COUNTS if count <= len(days) // 2]

        def error(choice: tuple[Floats, int]) -> float:
            labels = _labels(days, choice[0])
            made = [self._following(days[:n], weekdays[:n], labels[:n], choice[1]) for n in trials]
            return float(np.sum((made - days[trials.start :]) ** 2))

        self._centres, self._run_length = min(product(clusterings, RUN_LENGTHS), key=error)
        self._made_for = (0, 0)

    def _following(self, days: Floats, weekdays: Ints, labels: Ints, run_length: int) -> Floats:
        """The next day. With no earlier match, the run is shortened until there is one."""
        matches = np.ones(len(days), dtype=bool)
        if self.same_weekday_only and len(days) >= 7:
            matches = weekdays == (weekdays[-1] + 1) % 7
        for back in range(1, min(run_length, len(days) - 1) + 1):
            longer = matches & np.concatenate([np.zeros(back, dtype=bool), labels[:-back] == labels[-back]])
            if not longer.any():
                break
            matches = longer
        following: Floats = days[matches].mean(axis=0)
        return following


class WeekdayPatternSequence(PatternSequence):
    """Laforet's "PSF with temporal information", which the paper leaves undefined: here the weekday must match too."""

    same_weekday_only = True


def _whole_days(history: History) -> tuple[Floats, Ints]:
    """The days before today, midnight to midnight, and their weekdays."""
    today, elapsed = divmod(history.slot, history.per_day)
    end = max(len(history.values) - elapsed - 1, 0)
    days = history.values[end % history.per_day : end].reshape(-1, history.per_day)
    return days, weekday(np.arange(today - len(days), today))


def _labels(days: Floats, centres: Floats) -> Ints:
    if not len(centres):
        return np.zeros(len(days), dtype=np.int64)
    nearest: Ints = ((days[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    return nearest


def _k_means(days: Floats, count: int) -> Floats:
    """Lloyd's algorithm from days grouped by total. SciPy's would cost the gateway a fifth of its memory."""
    centres = np.array([part.mean(axis=0) for part in np.array_split(days[days.sum(axis=1).argsort()], count)])
    for _ in range(K_MEANS_ROUNDS):
        labels = _labels(days, centres)
        centres = np.array([days[labels == label].mean(axis=0) for label in np.unique(labels)])
    return centres
