"""`price-led`: the cheapest way through the coming day, given its prices and the home's usual load.

Give stored energy a worth. Each interval then buys or sells until its price meets that worth, and a slight
convexity in the bill spreads this evenly over intervals of equal price. If the charge that follows would first run
out, the worth was too low; if it would first overflow, too high. Bisecting on that finds the optimum of the convex
programme for a whole batch at once, with no solver.
"""

import numpy as np

from controller.core.policy import Homes, Interval, Policy, Situation
from models import losses
from models.arrays import Floats, clamp, known_or
from models.days import DAY_S

BISECTIONS = 18
PROFILE_DAYS = 7.0
LEAST_SPREAD = 1e-6
EVENNESS = 0.002
"""How far full power moves an interval's price, as a share of the day's spread."""
IMPATIENCE = 0.02
"""A discharge a day from now is worth this share less, so that present demand, which is certain, is served first."""


class PriceLed(Policy):
    def __init__(self, homes: Homes) -> None:
        assert homes.settings.tariff is not None
        self._tariff, self._settings, self._batteries = homes.settings.tariff, homes.settings, homes.batteries
        self._ahead = np.arange(homes.settings.per_day)
        self._discount = IMPATIENCE * self._ahead / len(self._ahead)
        self._homes = np.arange(len(homes.batteries))
        self._usual_kwh = np.full((len(homes.batteries), len(self._ahead)), np.nan)
        self._days_seen = np.zeros_like(self._usual_kwh)
        self._mean_kwh = np.full(len(homes.batteries), np.nan)

    def observe(self, past: Interval) -> None:
        place = self._homes, past.slot % len(self._ahead)
        self._days_seen[place] += ~np.isnan(past.load_kwh)
        usual_kwh = known_or(self._usual_kwh[place], past.load_kwh)
        memory = clamp(self._days_seen[place], 1, PROFILE_DAYS)
        self._usual_kwh[place] = usual_kwh + known_or(past.load_kwh - usual_kwh, 0.0) / memory
        mean_kwh = known_or(self._mean_kwh, past.load_kwh)
        self._mean_kwh = mean_kwh + known_or(past.load_kwh - mean_kwh, 0.0) / len(self._ahead)

    def decide(self, now: Situation) -> Floats:
        """This interval's reading in the cheapest plan."""
        batteries, hours = self._batteries, self._settings.interval_h
        loads_kwh, buy, sell = self._coming_day(now)
        spread = np.maximum(buy.max(axis=1) - sell.min(axis=1), LEAST_SPREAD)[:, None]
        bids = np.array([buy, buy - spread * self._discount])
        one_way, most_in = batteries.one_way_efficiency[:, None], batteries.charge_kw[:, None] * hours
        most_out = clamp(loads_kwh, 0.0, batteries.discharge_kw[:, None] * hours)
        kwh_per_price = most_in / (EVENNESS * spread)
        stored_kwh = clamp(now.stored_kwh, batteries.reserve_kwh, batteries.capacity_kwh)
        spare_kwh, room_kwh = (
            (stored_kwh - batteries.reserve_kwh)[:, None],
            (batteries.capacity_kwh - stored_kwh)[:, None],
        )

        def actions_kwh(worth: Floats) -> Floats:
            prices = np.array([worth * one_way, worth / one_way])
            charge_to, discharge_to = (np.maximum(prices - bids, 0) + np.minimum(prices - sell, 0)) * kwh_per_price
            wanted_kwh = np.maximum(charge_to - loads_kwh, 0.0) + np.minimum(discharge_to - loads_kwh, 0.0)
            return clamp(wanted_kwh, -most_out, most_in)

        cheapest, dearest = buy.min(axis=1)[:, None] / one_way, buy.max(axis=1)[:, None] * one_way
        worth_tomorrow = np.minimum((cheapest + dearest) / 2, dearest - LEAST_SPREAD)[:, 0]
        low, high = sell.min(axis=1)[:, None] - 2 * spread, cheapest + 4 * spread / one_way
        for _ in range(BISECTIONS):
            worth = (low + high) / 2
            plan_kwh = actions_kwh(worth)
            gained_kwh = losses.stored_change(plan_kwh, one_way).cumsum(axis=1)
            runs_out = gained_kwh < -spare_kwh
            breaks = runs_out | (gained_kwh > room_kwh)
            first = self._homes, breaks.argmax(axis=1)
            too_low = np.where(breaks[first], runs_out[first], worth[:, 0] < worth_tomorrow)[:, None]
            low, high = np.where(too_low, (worth, high), (low, worth))
        return clamp(now.load_kwh + actions_kwh((low + high) / 2)[:, 0], now.lowest_kwh, now.highest_kwh)

    def _coming_day(self, now: Situation) -> tuple[Floats, Floats, Floats]:
        """Load, import price and export price from this interval on, as (homes, intervals)."""
        interval_s, slots = self._settings.interval_s, now.slot[:, None] + self._ahead
        usual_kwh = self._usual_kwh[self._homes[:, None], slots % len(self._ahead)]
        loads_kwh = known_or(usual_kwh, known_or(self._mean_kwh, now.load_kwh)[:, None])
        loads_kwh[:, 0] = now.load_kwh
        times_s, local_s = now.start_s[:, None] + self._ahead * interval_s, slots * float(interval_s)
        buy = self._tariff.mean_price(times_s, local_s, interval_s)
        if np.isnan(buy).any():  # The prices end within the day, so the last day's are taken to repeat.
            day_before = self._tariff.mean_price(times_s - DAY_S, local_s - DAY_S, interval_s)
            buy = known_or(known_or(buy, day_before), buy[:, :1])
        return loads_kwh, buy, np.minimum(buy, self._tariff.mean_feed_in(times_s, interval_s))
