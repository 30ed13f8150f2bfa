"""What an attacker has anyway: the clock, the prices, the battery's ratings and the readings so far.

The bound on leaked bits holds only because the prior is made from these alone. Nothing here is ever given the load or
the battery's charge.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.tariff import PriceSeries
from models.arrays import Floats, Ints, Math, Number, known_or
from models.networks import Network
from models.prior import WH, MeterHistory, Prior, Setting
from models.public_features import CONTEXT_SIZE, Calendar, day_table
from models.steering import COST_PRICE, LARGEST_COST_PRICE, LEAK_PRICE

UNPRICED_FEED_IN = 0.25
"""With no tariff, an export is taken to earn this share of a flat price."""


class Moment(NamedTuple):
    """One interval's public facts."""

    context: NDArray[np.float32]
    calendar: Calendar


class Forecast(NamedTuple):
    """The prior for one reading, and the inputs that it came from."""

    prior: Prior
    features: Floats


def setting_of(homes: Homes, xp: Math) -> Setting:
    """At the highest cost weights the price of the bill stops rising, and that of a bit falls instead."""
    batteries, settings, hours = homes.batteries, homes.settings, homes.settings.interval_h
    cost_price = COST_PRICE * settings.cost_weight / np.maximum(1 - settings.cost_weight, 1e-9)
    excess = np.maximum(cost_price / LARGEST_COST_PRICE, 1.0)
    values = np.broadcast_arrays(
        *(batteries.capacity_kwh - batteries.reserve_kwh, batteries.charge_kw * hours, batteries.discharge_kw * hours),
        *(batteries.one_way_efficiency, hours, LEAK_PRICE * settings.veil_strength / excess, cost_price / excess),
    )
    return Setting(*map(xp.number, values))


class Timetable:
    """Each interval's clock and prices, worked out a day at a time, and again when new prices are published."""

    def __init__(self, homes: int, settings: Settings, xp: Math) -> None:
        self._settings, self._xp = settings, xp
        self._contexts = np.empty((homes, settings.per_day, CONTEXT_SIZE), dtype=np.float32)
        self._calendars = np.empty((homes, settings.per_day, len(Calendar._fields)))
        self._midnights_s: Number = np.nan
        self._series: PriceSeries | None = None
        self._minds_prices = np.broadcast_to(np.greater(settings.cost_weight, 0), homes)

    def at(self, start_s: Floats, slot: Ints) -> Moment:
        settings, xp = self._settings, self._xp
        of_day = xp.number(slot) % settings.per_day
        if settings.tariff and settings.tariff.series is not self._series:
            self._series, self._midnights_s = settings.tariff.series, np.nan
        midnights_s = xp.number(start_s) - of_day * settings.interval_s
        if xp.any(midnights_s != self._midnights_s):
            stale = np.flatnonzero(midnights_s != self._midnights_s)
            days = np.column_stack([midnights_s, slot - of_day, self._minds_prices])[stale]
            for day in set(map(tuple, days.tolist())):
                rows = stale[(days == day).all(axis=1)]
                self._contexts[rows], self._calendars[rows] = _table(self._prices(*day).tobytes())
            self._midnights_s = midnights_s
        return Moment(xp.pick(self._contexts, of_day), Calendar(*xp.numbers(xp.pick(self._calendars, of_day))))

    def _prices(self, midnight_s: float, first_slot: float, minds_prices: float) -> Floats:
        """Import and export prices for `day_table`. Where today's is published and tomorrow's not yet, it repeats."""
        tariff, per_day, interval_s = self._settings.tariff, self._settings.per_day, self._settings.interval_s
        if tariff and minds_prices:
            offsets_s = np.arange(-1, 2 * per_day) * float(interval_s)
            times_s, today, tomorrow = midnight_s + offsets_s, slice(1, per_day + 1), slice(per_day + 1, None)
            prices = tariff.mean_price(times_s, first_slot * interval_s + offsets_s, interval_s)
            is_published = np.isfinite(tariff.series.at(times_s))
            np.copyto(prices[tomorrow], prices[today], where=is_published[today] & ~is_published[tomorrow])
            if np.any(np.abs(prices) > 0):
                return np.array([known_or(prices, float(np.nanmean(prices))), tariff.mean_feed_in(times_s, interval_s)])
        return np.outer([1.0, UNPRICED_FEED_IN], np.ones(2 * per_day + 1))


@lru_cache(maxsize=8)
def _table(prices: bytes) -> tuple[Floats, Floats]:
    """Most tariffs give the same table every day."""
    return day_table(*np.frombuffer(prices).reshape(2, -1))


class MeterModel:
    """Follows one meter for each home."""

    def __init__(self, setting: Setting, xp: Math) -> None:
        self._setting, self._xp = setting, xp
        self.history = MeterHistory(*[0.0 * setting.capacity] * len(MeterHistory._fields))

    def observe(self, moment: Moment, reading: Number) -> None:
        """A gap changes nothing."""
        xp, known = self._xp, reading == reading
        after = self.history.after(as_metered(xp.where(known, reading, 0.0)), self._setting, moment.calendar, xp)
        self.history = MeterHistory(*xp.where(known, after, self.history))


class PriorModel(MeterModel):
    """Also predicts the next reading. It deals in readings less any decoy."""

    def __init__(self, network: Network, setting: Setting, xp: Math) -> None:
        super().__init__(setting, xp)
        self._network = network

    def forecast(self, moment: Moment) -> Forecast:
        setting, xp = self._setting, self._xp
        features = xp.features(self.history.features(setting, moment.calendar))
        outputs = xp.numbers(self._network(np.concatenate([moment.context, features], axis=1)))
        return Forecast(Prior.of(outputs, self.history, setting, moment.calendar, xp), features)


def as_metered(reading: Number) -> Number:
    """In whole watt-hours."""
    return (reading / WH + 0.5) // 1 * WH
