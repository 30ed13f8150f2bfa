"""What electricity costs, and when."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from models.arrays import Floats, known_or
from models.days import DAY_S, HOUR_S, MINUTE_S

EVEN_SHARE = 0.8
"""Prices come in even slots if this share of them is at most an hour apart."""
LONGEST_SLOT_S = 2 * HOUR_S
"""Among even slots. It is two hours because a table on the local clock may have one row for the repeated hour."""


@dataclass(frozen=True)
class PriceSeries:
    """Published prices, each for a slot of time."""

    start_s: Floats = field(default_factory=lambda: np.empty(0))
    """Unix times, rising."""
    price: Floats = field(default_factory=lambda: np.empty(0))
    end_s: Floats = field(default_factory=lambda: np.empty(0))
    """None is after the next start. If they are left out, they follow from the starts."""

    def __post_init__(self) -> None:
        if len(self.start_s) and not len(self.end_s):
            object.__setattr__(self, "end_s", slot_ends_s(self.start_s))

    def at(self, time_s: Floats) -> Floats:
        """NaN where nothing is published."""
        if not len(self.start_s):
            return np.full(np.shape(time_s), np.nan)
        slot = np.searchsorted(self.start_s, time_s, side="right") - 1
        return np.where((slot >= 0) & (time_s < self.end_s[slot]), self.price[slot], np.nan)

    @cached_property
    def grain_s(self) -> int:
        """Every slot starts and ends at a multiple of this."""
        return _common_divisor(np.append(self.start_s, self.end_s[np.isfinite(self.end_s)]))


def slot_ends_s(start_s: Floats) -> Floats:
    """Where slots end, if only their starts are known. A lone price has no end."""
    steps_s = np.diff(start_s)
    if not len(steps_s):
        return start_s + np.inf
    if np.mean(steps_s <= HOUR_S) < EVEN_SHARE:  # A list of price changes, such as day and night rates.
        return np.append(start_s[1:], start_s[-1] + (steps_s[steps_s <= DAY_S].max(initial=0) or steps_s.max()))
    # The last slot, and one before a gap, is as long as the latest ordinary one.
    ordinary = np.flatnonzero(steps_s <= HOUR_S)
    latest = ordinary[np.maximum(np.searchsorted(ordinary, np.arange(len(start_s)), side="right") - 1, 0)]
    steps_s = np.append(steps_s, np.inf)
    return start_s + np.where(steps_s <= LONGEST_SLOT_S, steps_s, steps_s[latest])


@dataclass
class Tariff:
    """Prices per kWh. `time_s` is Unix time, and `local_s` the same instant on the site's clock, also since 1970."""

    periods: tuple[tuple[int, float], ...] = ((0, 0.0),)
    """(local time at which it first starts, price), rising. Each holds until the next. They repeat daily if they
    start on day 0, and weekly if they start in the week from `FIRST_MONDAY`."""
    feed_in: float = 0.0
    series: PriceSeries = field(default_factory=PriceSeries)
    """Overrides `periods` wherever it has a price. It is replaced whenever either series changes."""
    feed_in_series: PriceSeries = field(default_factory=PriceSeries)
    """Overrides `feed_in` wherever it has a price."""

    def import_price(self, time_s: Floats, local_s: Floats) -> Floats:
        starts_s, prices = np.array(self.periods, dtype=float).T
        cycle_s = DAY_S if starts_s[0] < DAY_S else 7 * DAY_S
        in_first_cycle_s = starts_s[0] + (local_s - starts_s[0]) % cycle_s
        by_clock = prices[np.searchsorted(starts_s, in_first_cycle_s, side="right") - 1]
        return known_or(self.series.at(time_s), by_clock)

    def mean_price(self, time_s: Floats, local_s: Floats, duration_s: int) -> Floats:
        """The mean import price over `duration_s` from each of those times."""
        changes_s = [self.series.grain_s, DAY_S, *(start_s for start_s, _ in self.periods)]
        after_s = _sample_offsets_s(duration_s, _common_divisor(np.append(time_s, local_s)), *changes_s)
        mean: Floats = self.import_price(time_s[..., None] + after_s, local_s[..., None] + after_s).mean(axis=-1)
        return mean

    def mean_feed_in(self, time_s: Floats, duration_s: int) -> Floats:
        """The same for the price that an export earns."""
        series = self.feed_in_series
        after_s = _sample_offsets_s(duration_s, _common_divisor(time_s), series.grain_s)
        mean: Floats = known_or(series.at(time_s[..., None] + after_s), self.feed_in).mean(axis=-1)
        return mean

    def bill(self, grid_kwh: Floats, time_s: Floats, local_s: Floats, duration_s: int) -> Floats:
        """What each reading costs at its interval's mean prices. `grid_kwh` is (intervals, readings in each)."""
        buy, sell = self.mean_price(time_s, local_s, duration_s), self.mean_feed_in(time_s, duration_s)
        return grid_kwh * np.where(grid_kwh > 0, buy[..., None], sell[..., None])


def _common_divisor(times_s: Floats) -> int:
    return int(np.gcd.reduce(times_s.astype(np.int64), axis=None))


def _sample_offsets_s(duration_s: int, *changes_s: int) -> Floats:
    """The middles of the fewest equal parts within which no price changes. None need be under a minute."""
    part_s = max(math.gcd(duration_s, *changes_s), math.gcd(duration_s, MINUTE_S))
    return np.arange(part_s / 2, duration_s, part_s)
