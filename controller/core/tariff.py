"""What electricity costs, and when."""

from dataclasses import dataclass, field

import numpy as np

from models.arrays import Floats, known_or


@dataclass(frozen=True)
class PriceSeries:
    """Published prices. Each holds until the next starts; the last holds as long as the one before it did."""

    start_s: Floats = field(default_factory=lambda: np.empty(0))
    """Unix times, rising."""
    price: Floats = field(default_factory=lambda: np.empty(0))

    def at(self, time_s: Floats) -> Floats:
        """NaN where nothing is published."""
        if len(self.start_s) < 2:
            return np.full(np.shape(time_s), np.nan)
        edges_s = np.append(self.start_s, 2 * self.start_s[-1] - self.start_s[-2])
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
        by_clock = prices[np.searchsorted(starts_s, local_s % 86_400, side="right") - 1]
        return known_or(self.series.at(time_s), by_clock)

    def bill(self, grid_kwh: Floats, import_price: Floats) -> Floats:
        """What each reading costs; an export earns the feed-in price."""
        return grid_kwh * np.where(grid_kwh > 0, import_price, self.feed_in)
