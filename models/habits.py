"""What each home usually does and what it has done lately, kept up to date in constant time and memory.

Loads are relative to the home's own scale, and times to the present moment, so that one network serves any home.

Each running mean counts its first values equally, so it is unbiased from the start. The shipped networks were trained
on exactly these features: a change here needs `sim train`.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.profiles import CHECKPOINTS, LATELY, USUAL, WEEKDAY, YESTERDAY, DailyProfiles
from models.sequels import Sequels

RECENT_INTERVALS = 4
LEAST_SCALE_KW = 0.02
SETTLED_DAYS = 42.0

SIZE, LOAD, CHANGE, SURPRISE, MISS, MISS_YESTERDAY, MISS_WEEKDAY, SPIKE = range(8)
TRENDS = (
    (SIZE, 168),
    *((LOAD, hours) for hours in (72, 24, 6, 2)),
    *((CHANGE, hours) for hours in (168, 24, 6, 1.5)),
    *((SURPRISE, hours) for hours in (18, 6, 2)),
    *((MISS, hours) for hours in (168, 24)),
    (MISS_YESTERDAY, 168),
    (MISS_WEEKDAY, 168),
    *((SPIKE, hours) for hours in (1008, 168, 24)),
)
"""The running means: (which signal, hours remembered)."""
TREND_SIGNALS, TREND_HOURS = map(np.array, zip(*TRENDS, strict=True))
SCALE, MEAN_LOAD = 0, 1

CLOCK_HARMONICS = np.array([1, 2, 3])


class Outlook(NamedTuple):
    """The view from one interval."""

    scale_kwh: Floats
    """The home's mean absolute load in an interval."""
    context: Floats
    """(homes, features), free of units and of order 1."""
    usual_kwh: Floats
    """The usual load in this interval."""
    ahead_kwh: Floats
    """(homes, checkpoints): the expected load from the end of this interval to each checkpoint."""
    ahead_intervals: Floats


class Habits:
    def __init__(self, homes: int, per_day: int) -> None:
        self._per_day = per_day
        self._least_scale_kwh = LEAST_SCALE_KW * 24 / per_day
        self._trend_memory = np.maximum(TREND_HOURS * per_day / 24, 1.0)
        self._ahead_intervals = CHECKPOINTS[None] * per_day / 24
        angles = 2 * np.pi / per_day * np.arange(per_day)[:, None] * CLOCK_HARMONICS
        self._clock = np.hstack([np.sin(angles), np.cos(angles)])
        self._profiles = DailyProfiles(homes, per_day)
        self._sequels = Sequels(homes, per_day)
        self._seen = np.zeros((homes, 1))
        self._trends = np.zeros((homes, len(TRENDS)))
        self._recent = np.zeros((homes, RECENT_INTERVALS))
        self._any_new = True

    def observe(self, slot: Ints, load_kwh: Floats) -> None:
        """Take in one interval. A gap changes nothing."""
        known = load_kwh == load_kwh
        load_kwh = np.where(known, load_kwh, 0.0)
        self._start_new_homes(load_kwh)
        expected = self._profiles.observe(slot, load_kwh, known).T
        scale_kwh = np.maximum(self._trends[:, SCALE], self._least_scale_kwh)
        change, surprise = np.abs(load_kwh - self._recent[:, 0]), load_kwh - expected[USUAL]
        signals = np.array(
            [
                load_kwh,
                load_kwh,
                change,
                surprise,
                surprise,
                load_kwh - expected[YESTERDAY],
                load_kwh - expected[WEEKDAY],
                change * change / (scale_kwh + change / 8),
            ]
        )
        np.abs(signals[MISS:], out=signals[MISS:])
        np.abs(load_kwh, out=signals[SIZE])

        counted = known[:, None]
        rates = counted / np.minimum(self._seen + 1, self._trend_memory)
        self._seen += counted
        self._trends += (signals.take(TREND_SIGNALS, axis=0).T - self._trends) * rates
        np.copyto(self._recent, np.concatenate([load_kwh[:, None], self._recent[:, :-1]], axis=1), where=counted)
        self._sequels.observe(slot, load_kwh / scale_kwh, surprise, known)
        self._profiles.fill_unseen(self._trends[:, MEAN_LOAD])
        self._any_new = self._any_new and not self._seen.all()

    def outlook(self, slot: Ints, load_kwh: Floats) -> Outlook:
        """The view from `slot`, whose own load is `load_kwh`."""
        self._start_new_homes(load_kwh)
        means, ahead = self._profiles.from_now(slot)
        scale_kwh = np.maximum(self._trends[:, SCALE], self._least_scale_kwh)
        usual_kwh = means[:, 0, USUAL]
        present = np.array([load_kwh, load_kwh - self._recent[:, 0], load_kwh - usual_kwh]).T
        sequels = self._sequels.after(slot, load_kwh / scale_kwh)
        energies = [means.reshape(len(slot), -1), self._trends[:, 1:], self._recent, present, sequels]
        relative = np.concatenate(energies, axis=1) * (2 / scale_kwh[:, None])
        days = np.minimum(self._seen / self._per_day, SETTLED_DAYS)
        clock = self._clock.take(slot % self._per_day, axis=0)
        context = np.arcsinh(np.concatenate([relative, days, clock], axis=1, dtype=np.float32))
        ahead_kwh = (ahead[..., USUAL] + ahead[..., LATELY]) / 2
        return Outlook(scale_kwh, context, usual_kwh, ahead_kwh, self._ahead_intervals)

    def _start_new_homes(self, load_kwh: Floats) -> None:
        """A home with no past is taken to have always drawn its present load."""
        if self._any_new:
            new = self._seen[:, 0] == 0
            self._recent[new] = load_kwh[new, None]
            self._trends[new] = load_kwh[new, None] * (TREND_SIGNALS == LOAD)
            self._trends[new, SCALE] = np.abs(load_kwh[new])
            self._profiles.fill_unseen(self._trends[:, MEAN_LOAD])
