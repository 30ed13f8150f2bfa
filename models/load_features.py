"""What each home usually does and what it has done lately. All of it is secret.

Running means follow each interval. The daily profiles learn once a day, at the first interval after midnight, and are
then laid out as a table with a row for each half hour, so that a decision only looks its features up.

Loads are relative to the home's own scale, and times to the present, so that one network serves any home and meter.
The shipped networks were trained on exactly these features: a change here needs `sim train`.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import ARRAYS, Floats, Ints, Math, Number, known_or

BINS = 48
"""Profiles are kept by half hours, whatever the meter's interval."""
WINDOW_EDGES = np.array([0, 1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 33, 49])
"""The coming day is described by its means between these bins from now. The first window is the present bin."""
CHECKPOINTS_H = np.array([1, 2, 4, 8, 12, 24])
FIRST_SCALE_KW, LEAST_SCALE_KW = 0.4, 0.02
SETTLED_DAYS = 42.0

USUAL, LATELY, YESTERDAY, SPREAD, UPSIDE, PEAK, WEEKDAY = range(7)
PROFILE_DAYS = np.array([42.0, 6.0, 1.0, 21.0, 56.0, 1.0])
IS_LEVEL = np.array([1, 1, 1, 0, 0, 1])
PROFILE_WEEKS = 4.0
PEAK_DECAY = 0.85

SIZE, LOAD, CHANGE, MISS, SURPRISE, SPIKE = range(6)
TRENDS = (
    (SIZE, 168),
    *((LOAD, hours) for hours in (72, 24, 6, 2)),
    *((CHANGE, hours) for hours in (168, 24, 6, 1.5)),
    *((SURPRISE, hours) for hours in (18, 6, 2)),
    *((MISS, hours) for hours in (168, 24)),
    *((SPIKE, hours) for hours in (1008, 168, 24)),
)
"""The running means: (which signal, hours remembered)."""
TREND_SIGNALS, TREND_HOURS = map(np.array, zip(*TRENDS, strict=True))
SCALE, MEAN_LOAD = 0, 1
RECENT_INTERVALS = 4

LEVEL_EDGES = np.array([0.0, 0.4, 0.8, 1.5, 2.5, 4.0, 7.0])
"""To tell a kettle from a water heater, loads are classed by these multiples of the home's scale, and also more
coarsely together with the part of the day. Each class remembers what followed it."""
COARSE_LEVEL = np.array([0, 0, 0, 1, 1, 2, 2, 3])
PART_OF_DAY = np.arange(BINS) // 6
CLASSES = np.stack(
    np.broadcast_arrays(np.arange(8), 8 + 8 * COARSE_LEVEL + PART_OF_DAY[:, None]),
    axis=-1,
)
"""For each bin and level, its two classes."""
FOLLOWING_BINS = np.array([1, 3, 8])
CLASS_MEMORY_DAYS = 60
CLASS_PRIOR = 3.0
"""A class counts as having been followed by the usual load this many times."""

CONTEXT_SIZE = 7 * (len(WINDOW_EDGES) - 1) + len(TRENDS) + RECENT_INTERVALS + 1 + 4 * len(FOLLOWING_BINS)


class Expected(NamedTuple):
    """What the home's past suggests, in kWh. Sums run from the end of this interval."""

    scale: float
    """The mean absolute load of an interval."""
    mean: float
    last: float
    usual: float
    """In this interval."""
    most_drawn: float
    """The highest sum of the load within the coming day, and then the lowest."""
    least_drawn: float
    most_above_mean: float
    """The same for the load less its mean, and then that sum's average."""
    least_above_mean: float
    mean_above_mean: float
    above_mean_1h: float
    above_mean_2h: float
    above_mean_4h: float
    above_mean_8h: float
    above_mean_12h: float
    above_mean_24h: float


class LoadOutlook(NamedTuple):
    """The view from one interval."""

    context: Floats
    """(homes, `CONTEXT_SIZE`): features of order 1."""
    expected: Expected


class LoadFeatures:
    def __init__(self, homes: int, per_day: int, xp: Math = ARRAYS) -> None:
        self._per_day, self._rows, self._xp = per_day, np.arange(homes), xp
        self._least_scale_kwh = LEAST_SCALE_KW * 24 / per_day
        self._trend_memory = np.maximum(TREND_HOURS * per_day / 24, 1.0)
        self._seen = np.zeros((homes, 1))
        self._running = np.zeros((homes, len(TRENDS) + RECENT_INTERVALS))
        self._trends, self._recent = np.hsplit(self._running, [len(TRENDS)])
        self._trends[:, SCALE] = FIRST_SCALE_KW * 24 / per_day
        self._scale_kwh = self._trends[:, SCALE].copy()

        self._day = np.full(homes, -1)
        self._today_kwh = np.full((homes, per_day), np.nan)
        self._profiles, self._days_seen = np.zeros((homes, BINS, len(PROFILE_DAYS))), np.zeros((homes, BINS, 1))
        self._week, self._weeks_seen = np.zeros((2, homes, 7, BINS))
        self._class_sums = np.zeros((homes, CLASSES.max() + 1, 1 + 2 * len(FOLLOWING_BINS)))

        self._windows_kwh = np.zeros((homes, BINS, 7 * (len(WINDOW_EDGES) - 1)))
        self._sums_kwh = np.zeros((homes, BINS, len(Expected._fields) - 3))
        self._following = np.zeros((homes, CLASSES.max() + 1, 2 * len(FOLLOWING_BINS)), dtype=np.float32)
        self._slot: Number = np.nan

    def outlook(self, slot: Number, load_kwh: Number) -> LoadOutlook:
        """The view from `slot`, whose own load is `load_kwh`."""
        self._move_to(slot)
        classes = CLASSES[self._bin, LEVEL_EDGES.searchsorted(load_kwh / self._expected.scale)]
        following = (self._xp.pick(self._following, each) for each in classes.T)
        return LoadOutlook(np.concatenate([self._context, *following], axis=1), self._expected)

    def observe(self, slot: Number, load_kwh: Number) -> None:
        """Take in one interval. A gap changes nothing."""
        self._move_to(slot)
        self._slot, expected = np.nan, self._expected
        self._today_kwh[self._rows, self._of_day] = load_kwh
        change_kwh, surprise_kwh = load_kwh - expected.last, load_kwh - expected.usual
        spike_kwh = change_kwh * change_kwh / (expected.scale + abs(change_kwh) / 8)
        signals_kwh = abs(load_kwh), load_kwh, abs(change_kwh), abs(surprise_kwh), surprise_kwh, spike_kwh
        signals = np.array(signals_kwh).reshape(len(signals_kwh), -1).T
        known = self._xp.array(load_kwh == load_kwh)[:, None]
        rates = np.minimum(self._seen + 1.0, self._trend_memory)  # The first values count equally.
        trends = self._trends + (signals.take(TREND_SIGNALS, 1) - self._trends) / rates
        recent = signals[:, LOAD, None], self._recent[:, :-1]
        np.copyto(self._running, np.concatenate([trends, *recent], axis=1), where=known)
        self._seen += known
        self._scale_kwh = np.maximum(self._trends[:, SCALE], self._least_scale_kwh)

    def _move_to(self, slot: Number) -> None:
        xp = self._xp
        if not xp.any(slot != self._slot):
            return
        self._slot = slot
        day, self._of_day = divmod(slot, self._per_day)
        if xp.any(day != xp.number(self._day)):
            rows = np.flatnonzero(day != self._day)
            self._learn_day(rows)
            self._day = xp.array(day)
            self._lay_out_day(rows)
        self._bin = self._of_day * BINS // self._per_day
        energies_kwh = np.concatenate([xp.pick(self._windows_kwh, self._bin), self._running], axis=1)
        scale_kwh, days = (
            xp.number(self._scale_kwh),
            xp.minimum(xp.number(self._seen[:, 0]) / self._per_day, SETTLED_DAYS),
        )
        context = energies_kwh.T * (2 / scale_kwh), xp.array(days)[None]
        self._context = np.arcsinh(np.concatenate(context, dtype=np.float32)).T
        running, sums_kwh = xp.numbers(self._running), xp.numbers(xp.pick(self._sums_kwh, self._bin))
        self._expected = Expected(scale_kwh, running[MEAN_LOAD], running[len(TRENDS)], *sums_kwh)

    def _learn_day(self, rows: Ints) -> None:
        """Take the day that has ended into the profiles and classes of those homes."""
        parts = np.lcm(self._per_day, BINS) // self._per_day
        by_bin_kwh = self._today_kwh[rows].repeat(parts, axis=1).reshape(len(rows), BINS, -1).mean(axis=2)
        self._today_kwh[rows] = np.nan
        known = by_bin_kwh == by_bin_kwh
        mean_kwh = self._trends[rows, MEAN_LOAD, None]
        days = self._days_seen[rows]
        before = np.where(days, self._profiles[rows], mean_kwh[..., None] * IS_LEVEL)
        usual_kwh = before[..., USUAL]
        load_kwh = known_or(by_bin_kwh, usual_kwh)
        surprise_kwh = load_kwh - usual_kwh
        peak_kwh = np.maximum(load_kwh, usual_kwh + PEAK_DECAY * (before[..., PEAK] - usual_kwh))
        news = np.dstack([*[load_kwh] * 3, np.abs(surprise_kwh), np.maximum(surprise_kwh, 0.0) ** 2, peak_kwh])
        self._profiles[rows] = before + (news - before) * (known[..., None] / np.minimum(days + 1, PROFILE_DAYS))
        self._days_seen[rows] += known[..., None]

        day = rows, self._day[rows] % 7
        self._week[day] += (load_kwh - self._week[day]) * (known / np.minimum(self._weeks_seen[day] + 1, PROFILE_WEEKS))
        self._weeks_seen[day] += known

        sums_kwh = np.dstack([surprise_kwh, np.abs(surprise_kwh)]).cumsum(axis=1)
        ahead_kwh = sums_kwh.take(np.arange(BINS)[:, None] + FOLLOWING_BINS, axis=1, mode="clip") - sums_kwh[:, :, None]
        followed_kwh = (ahead_kwh / FOLLOWING_BINS[:, None]).reshape(len(rows), BINS, -1)
        outcomes = np.dstack([known, followed_kwh * known[..., None]])
        classes = CLASSES[np.arange(BINS), LEVEL_EDGES.searchsorted(load_kwh / self._scale_kwh[rows, None])]
        members = np.zeros((len(rows), BINS, CLASSES.max() + 1))
        np.put_along_axis(members, classes, 1.0, axis=2)
        kept = 1 - known.mean(axis=1)[:, None, None] / CLASS_MEMORY_DAYS
        self._class_sums[rows] = kept * self._class_sums[rows] + members.swapaxes(1, 2) @ outcomes

    def _lay_out_day(self, rows: Ints) -> None:
        """Fill those homes' tables for the day that has begun."""
        profiles = np.tile(self._profiles[rows], (1, 2, 1))
        days = rows[:, None], (self._day[rows, None] + (0, 1)) % 7
        weekday_kwh, weeks = (each[days].reshape(len(rows), -1) for each in (self._week, self._weeks_seen))
        profiles = np.dstack([profiles, np.where(weeks, weekday_kwh, profiles[..., USUAL])])
        sums = np.concatenate([np.zeros_like(profiles[:, :1]), profiles.cumsum(axis=1)], axis=1)
        means = np.diff(sums[:, np.arange(BINS)[:, None] + WINDOW_EDGES], axis=2) / np.diff(WINDOW_EDGES)[:, None]
        means[..., UPSIDE] = np.sqrt(np.abs(means[..., UPSIDE]))
        self._windows_kwh[rows] = means.reshape(len(rows), BINS, -1)

        drawn_kwh = (sums[:, 1:, USUAL] + sums[:, 1:, LATELY]) * (self._per_day / BINS / 2)
        ahead_kwh = sliding_window_view(drawn_kwh, BINS + 1, axis=1) - drawn_kwh[:, :BINS, None]
        above_kwh = ahead_kwh - ahead_kwh[..., -1:] * np.linspace(0, 1, BINS + 1)
        extremes = [extreme(each, axis=2) for each in (ahead_kwh, above_kwh) for extreme in (np.max, np.min)]
        above_kwh[..., -1] = ahead_kwh[..., -1] - self._trends[rows, MEAN_LOAD, None] * self._per_day
        checkpoints_kwh = above_kwh[..., CHECKPOINTS_H * BINS // 24]
        self._sums_kwh[rows] = np.dstack([profiles[:, :BINS, USUAL], *extremes, above_kwh.mean(2), checkpoints_kwh])

        counts, followed_kwh = np.split(self._class_sums[rows], [1], axis=2)
        self._following[rows] = np.arcsinh(
            2 * followed_kwh / (counts + CLASS_PRIOR) / self._scale_kwh[rows, None, None]
        )
