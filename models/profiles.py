"""Each home's load by time of day, remembered in several ways."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Bools, Floats, Ints

WINDOW_EDGES_H = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])
"""The next day is described by its means between these hours from now."""
CHECKPOINTS = np.array([1.0, 2, 4, 8, 12, 24])
"""The hours from now up to which the load is summed."""

USUAL, LATELY, YESTERDAY, SPREAD, UPSIDE, PEAK, WEEKDAY = range(7)
MEMORY_DAYS = np.array([42.0, 6.0, 1.0, 21.0, 56.0, 1.0, 1.0])
IS_LEVEL = np.array([1, 1, 1, 0, 0, 1, 1])
PEAK_DECAY = 0.85
MEMORY_WEEKS = 4.0


class DailyProfiles:
    def __init__(self, homes: int, per_day: int) -> None:
        self._per_day = per_day
        self._first_row = np.arange(homes) * per_day
        self._profiles = np.zeros((homes * per_day, len(MEMORY_DAYS)))
        self._days_seen = np.zeros(homes * per_day)
        self._week = np.zeros(homes * 7 * per_day)
        self._weeks_seen = np.zeros(homes * 7 * per_day)
        self._windows = _windows(per_day)
        self._any_unseen = True

    def observe(self, slot: Ints, load_kwh: Floats, known: Bools) -> Floats:
        """Take in the homes that are `known`. Return the profiles' values for `slot` as they stood before."""
        rows = self._first_row + slot % self._per_day
        before = self._profiles.take(rows, axis=0)
        usual_kwh = before[:, USUAL]
        surprise_kwh = load_kwh - usual_kwh
        upside = np.maximum(surprise_kwh, 0.0) ** 2
        peak_kwh = np.maximum(load_kwh, usual_kwh + PEAK_DECAY * (before[:, PEAK] - usual_kwh))
        weekday_kwh = self._same_time_tomorrow(slot, load_kwh, known)
        news = np.array([load_kwh, load_kwh, load_kwh, np.abs(surprise_kwh), upside, peak_kwh, weekday_kwh]).T
        days = self._days_seen[rows]
        self._days_seen[rows] = days + known
        rates = known[:, None] / np.minimum(days[:, None] + 1, MEMORY_DAYS)
        self._profiles[rows] = before + (news - before) * rates
        return before

    def fill_unseen(self, mean_kwh: Floats) -> None:
        """Stand the mean load in for the times of day not yet seen."""
        if self._any_unseen:
            unseen = np.flatnonzero(self._days_seen == 0)
            self._profiles[unseen] = mean_kwh[unseen // self._per_day, None] * IS_LEVEL
            self._any_unseen = len(unseen) > 0

    def from_now(self, slot: Ints) -> tuple[Floats, Floats]:
        """Each profile's value now and mean in each window, and its sum to each checkpoint: (homes, _, profiles)."""
        both = self._windows[slot % self._per_day] @ self._profiles.reshape(len(slot), self._per_day, -1)
        means = both[:, : len(WINDOW_EDGES_H)]
        means[..., UPSIDE] = np.sqrt(np.abs(means[..., UPSIDE]))
        return means, both[:, len(WINDOW_EDGES_H) :]

    def _same_time_tomorrow(self, slot: Ints, load_kwh: Floats, known: Bools) -> Floats:
        """Update the weekly profile, and read it a day ahead, which is when this slot of the day next comes."""
        first_row, per_week = 7 * self._first_row, 7 * self._per_day
        rows, tomorrow = first_row + slot % per_week, first_row + (slot + self._per_day) % per_week
        weeks, before_kwh = self._weeks_seen[rows], self._week[rows]
        self._week[rows] = before_kwh + (load_kwh - before_kwh) * (known / np.minimum(weeks + 1, MEMORY_WEEKS))
        self._weeks_seen[rows] = weeks + known
        return np.where(self._weeks_seen[tomorrow], self._week[tomorrow], load_kwh)


def _windows(per_day: int) -> Floats:
    """For each slot of the day, the matrix that `from_now` applies to a profile."""
    ahead = (np.arange(per_day) - 1) % per_day  # the present slot comes last: it next occurs a day from now

    def sums_to(hours: Floats) -> Floats:
        return np.clip(hours[:, None] * per_day / 24 - ahead, 0, 1)

    means = np.diff(sums_to(WINDOW_EDGES_H), axis=0)
    at_midnight = np.vstack([np.arange(per_day) == 0, means / means.sum(axis=1)[:, None], sums_to(CHECKPOINTS)])
    return sliding_window_view(np.tile(at_midnight, 2), per_day, axis=1)[:, per_day:0:-1].swapaxes(0, 1)
