"""What each home usually does and what it has done lately, kept up to date in constant time and memory.

Everything is relative to the home's own scale and to the present moment. Nothing names the hour of the day, so a
recording on the wrong clock, or a household that works nights, is served as well as any other.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Floats, Ints

WINDOW_EDGES_H = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24)
"""The next day is described by its means between these hours from now."""
CHECKPOINTS = [1, 3, 5, 7, 8, 10]
"""The windows at whose ends the charge is projected."""
RECENT_INTERVALS = 4
LEAST_SCALE_KW = 0.02

# The daily profiles, and for how many days each remembers.
USUAL, LATELY, YESTERDAY, SPREAD, PEAK, WEEKDAY = range(6)
PROFILE_DAYS = np.array([21.0, 4.0, 1.0, 14.0, 1.0, 1.0])
PEAK_DECAY = 0.85
WEEKDAY_WEEKS = 3.0

# The running means: (which signal, hours remembered).
SIZE, LOAD, CHANGE, SURPRISE, MISS, MISS_YESTERDAY, MISS_WEEKDAY, SPIKE = range(8)
TRENDS = (
    (SIZE, 168),
    *((LOAD, hours) for hours in (2, 6, 24, 72)),
    *((CHANGE, hours) for hours in (1.5, 6, 24, 168)),
    *((SURPRISE, hours) for hours in (2, 6, 18)),
    *((MISS, hours) for hours in (24, 168)),
    (MISS_YESTERDAY, 168),
    (MISS_WEEKDAY, 168),
    *((SPIKE, hours) for hours in (24, 336)),
)
TREND_SIGNALS, TREND_HOURS = map(np.array, zip(*TRENDS, strict=True))


class Outlook(NamedTuple):
    """The view from one interval, before its load is known."""

    scale_kwh: Floats
    """The home's mean absolute load in an interval."""
    context: Floats
    """(homes, features), free of units and of order 1."""
    previous_kwh: Floats
    usual_kwh: Floats
    """The usual load in this interval."""
    ahead_kwh: Floats
    """(homes, checkpoints): the expected load from the end of this interval to each checkpoint."""
    ahead_intervals: Floats


class Habits:
    def __init__(self, homes: int, per_day: int) -> None:
        self._per_day = per_day
        self._homes = np.arange(homes)
        self._least_scale_kwh = LEAST_SCALE_KW * 24 / per_day
        self._trend_memory = np.maximum(TREND_HOURS * per_day / 24, 1.0)
        self._windows, self._ahead_intervals = _windows(per_day)

        self._seen = np.zeros(homes)
        self._trends = np.zeros((homes, len(TRENDS)))
        self._recent = np.zeros((homes, RECENT_INTERVALS))
        self._profiles = np.zeros((homes, per_day, len(PROFILE_DAYS)))
        self._days_seen = np.zeros((homes, per_day))
        self._week = np.zeros((homes, 7 * per_day))
        self._weeks_seen = np.zeros((homes, 7 * per_day))
        self._all_slots_seen = False

    def observe(self, slot: Ints, load_kwh: Floats) -> None:
        """Take in one interval. A gap changes nothing."""
        homes, of_day, of_week = self._homes, slot % self._per_day, slot % (7 * self._per_day)
        known = load_kwh == load_kwh
        if not known.all():
            homes, of_day, of_week, load_kwh = homes[known], of_day[known], of_week[known], load_kwh[known]
        days = self._days_seen[homes, of_day] + 1
        profile = self._profiles[homes, of_day]
        if not self._all_slots_seen:
            self._recent[homes] = np.where(self._seen[homes, None] > 0, self._recent[homes], load_kwh[:, None])
            profile = np.where(days[:, None] > 1, profile, self._stand_in_profile()[homes])
        self._update_trends(homes, load_kwh, profile)

        weeks = self._weeks_seen[homes, of_week] + 1
        usual = profile[:, USUAL]
        self._week[homes, of_week] += (load_kwh - self._week[homes, of_week]) / np.minimum(weeks, WEEKDAY_WEEKS)
        self._weeks_seen[homes, of_week] = weeks
        tomorrow = (of_week + self._per_day) % (7 * self._per_day)
        peak = np.maximum(load_kwh, usual + PEAK_DECAY * (profile[:, PEAK] - usual))
        weekday = np.where(self._weeks_seen[homes, tomorrow] > 0, self._week[homes, tomorrow], load_kwh)
        news = np.array([load_kwh, load_kwh, load_kwh, np.abs(load_kwh - usual), peak, weekday]).T
        self._profiles[homes, of_day] = profile + (news - profile) / np.minimum(days[:, None], PROFILE_DAYS)
        self._days_seen[homes, of_day] = days
        self._all_slots_seen = self._all_slots_seen or bool(self._days_seen.all())

    def outlook(self, slot: Ints, first_kwh: Floats) -> Outlook:
        """The view from `slot`. `first_kwh` stands in for the past of a home that has none yet."""
        profiles, trends, recent = self._profiles, self._trends, self._recent
        if not self._all_slots_seen:
            new = self._seen[:, None] == 0
            recent = np.where(new, first_kwh[:, None], recent)
            trends = np.where(new, _signals_of_steady(first_kwh)[:, TREND_SIGNALS], trends)
            profiles = np.where(self._days_seen[..., None] > 0, profiles, self._stand_in_profile(trends)[:, None])
        windows = self._windows[slot % self._per_day] @ profiles
        scale_kwh = np.maximum(trends[:, 0], self._least_scale_kwh)
        means = windows[:, : len(WINDOW_EDGES_H)].reshape(len(slot), -1)
        energies = np.concatenate([means, trends[:, 1:], recent], axis=1) * (2 / scale_kwh[:, None])
        days = self._seen[:, None] / self._per_day
        context = np.arcsinh(np.concatenate([energies, np.minimum(days, 14.0)], axis=1))
        ahead = windows[:, len(WINDOW_EDGES_H) :]
        ahead_kwh = (ahead[..., USUAL] + ahead[..., LATELY]) / 2
        return Outlook(scale_kwh, context, recent[:, 0], windows[:, 0, USUAL], ahead_kwh, self._ahead_intervals)

    def _update_trends(self, homes: Ints, load_kwh: Floats, profile: Floats) -> None:
        recent, trends, seen = self._recent[homes], self._trends[homes], self._seen[homes] + 1
        change, surprise = np.abs(load_kwh - recent[:, 0]), load_kwh - profile[:, USUAL]
        spike = change * change / np.maximum(trends[:, 0] + change / 8, self._least_scale_kwh)
        misses = np.abs(load_kwh - profile.T[[USUAL, YESTERDAY, WEEKDAY]])
        signals = np.array([np.abs(load_kwh), load_kwh, change, surprise, *misses, spike])[TREND_SIGNALS].T
        self._trends[homes] = trends + (signals - trends) / np.minimum(seen[:, None], self._trend_memory)
        self._recent[homes] = np.concatenate([load_kwh[:, None], recent[:, :-1]], axis=1)
        self._seen[homes] = seen

    def _stand_in_profile(self, trends: Floats | None = None) -> Floats:
        """For a time of day not yet seen: the mean load so far."""
        mean_kwh = (self._trends if trends is None else trends)[:, TRENDS.index((LOAD, 72))]
        return mean_kwh[:, None] * (np.arange(len(PROFILE_DAYS)) != SPREAD)


def _signals_of_steady(load_kwh: Floats) -> Floats:
    signals = np.zeros((len(load_kwh), SPIKE + 1))
    signals[:, SIZE], signals[:, LOAD] = np.abs(load_kwh), load_kwh
    return signals


def _windows(per_day: int) -> tuple[Floats, Floats]:
    """For each slot of the day, the matrix that takes a daily profile to its value now, its mean in each window, and
    its sum up to each checkpoint. Also the checkpoints, in intervals."""
    edges = np.array(WINDOW_EDGES_H) * per_day / 24
    ahead = (np.arange(per_day) - 1) % per_day  # this slot comes last: it next occurs a day from now
    sums = np.clip(edges[:, None] - ahead, 0, 1)
    means = np.diff(sums, axis=0) / np.diff(edges)[:, None]
    from_midnight = np.vstack([np.arange(per_day) == 0, means, sums[1:][CHECKPOINTS]])
    shifted = sliding_window_view(np.tile(from_midnight, 2), per_day, axis=1)
    return shifted[:, per_day:0:-1].swapaxes(0, 1), edges[None, 1:][:, CHECKPOINTS]
