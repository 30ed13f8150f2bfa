"""What electricity costs, and when."""

from dataclasses import dataclass, field

import numpy as np

from models.arrays import Floats, known_or
from models.days import DAY_S

PRICE_GRAIN_S = 300


@dataclass(frozen=True)
class PriceSeries:
    """Published prices. Each holds until the next starts; the last holds as long as the longest did."""

    start_s: Floats = field(default_factory=lambda: np.empty(0))
    """Unix times, rising."""
    price: Floats = field(default_factory=lambda: np.empty(0))

    def at(self, time_s: Floats) -> Floats:
        """NaN where nothing is published."""
        if not len(self.start_s):
            return np.full(np.shape(time_s), np.nan)
        edges_s = np.append(self.start_s, self.start_s[-1] + (np.diff(self.start_s).max(initial=0) or np.inf))
        return np.concatenate([[np.nan], self.price, [np.nan]])[np.searchsorted(edges_s, time_s, side="right")]


@dataclass
class Tariff:
    """Prices per kWh. A dynamic tariff's owner replaces `series` as prices are published."""

    periods: tuple[tuple[int, float], ...] = ((0, 0.0),)
    """(second of the local day at which it starts, price), rising; the last runs on past midnight."""
    feed_in: float = 0.0
    series: PriceSeries = field(default_factory=PriceSeries)
    """Overrides `periods` wherever it has a price."""

    def import_price(self, time_s: Floats, local_s: Floats) -> Floats:
        """The price at Unix time `time_s`, when the site's clock shows `local_s`."""
        starts_s, prices = np.array(self.periods, dtype=float).T
        by_clock = prices[np.searchsorted(starts_s, local_s % DAY_S, side="right") - 1]
        return known_or(self.series.at(time_s), by_clock)

    def mean_price(self, time_s: Floats, local_s: Floats, duration_s: int) -> Floats:
        """The mean import price over `duration_s` from each of those times."""
        after_s = np.arange(0, duration_s, PRICE_GRAIN_S)
        mean: Floats = self.import_price(time_s[..., None] + after_s, local_s[..., None] + after_s).mean(axis=-1)
        return mean

    def bill(self, grid_kwh: Floats, import_price: Floats) -> Floats:
        """What each reading costs; an export earns the feed-in price."""
        return grid_kwh * np.where(grid_kwh > 0, import_price, self.feed_in)
