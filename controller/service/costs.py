"""Counts the bill, and what privacy has added to it.

That is measured against a model of the same battery that meets the same load and serves the bill alone.
"""

from collections.abc import Callable, Iterable

import numpy as np

from controller.core.baselines.price_led import PriceLed
from controller.core.policy import Homes, Interval, Situation
from controller.core.tariff import Tariff
from controller.service.store import BillSoFar, PrivacyCost
from models.arrays import Floats, known_or
from models.days import DAY_S


class CostCounter:
    def __init__(
        self, homes: Homes, tariff: Tariff, idle_loss_w: float, last_day: Callable[[float], Iterable[Interval]]
    ) -> None:
        """`last_day` gives the intervals before a time, from which the model learns the home after a start."""
        self._homes, self._tariff, self._last_day = homes, tariff, last_day
        self._idle_kwh = idle_loss_w / 1000 * homes.settings.interval_h
        self._usual = PriceLed(homes)
        self._usual_stored_kwh = np.zeros(1)
        self._due_s: float | None = None

    def add(self, so_far: BillSoFar | None, ended: Interval) -> BillSoFar:
        start_s, interval_s = round(ended.start_s.item()), self._homes.settings.interval_s
        so_far = so_far or BillSoFar(since_s=start_s)
        privacy = so_far.privacy or PrivacyCost(since_s=start_s)
        load_kwh = ended.load_kwh + ended.passed_kwh
        grid_kwh = ended.grid_kwh + ended.passed_kwh + ended.aside_kwh
        stored_kwh = known_or(ended.stored_kwh, self._usual_stored_kwh - privacy.shortfall_kwh)
        if start_s == self._due_s:
            usual_kwh = self._usual_reading(ended, load_kwh)
        else:  # What the battery did in a gap is not known, so the model takes up its old lead or lag in charge.
            usual_kwh = grid_kwh
            self._usual_stored_kwh = (stored_kwh + privacy.shortfall_kwh).clip(0, self._homes.batteries.capacity_kwh)
        for past in self._last_day(start_s) if self._due_s is None else ():
            self._usual.observe(past)
        self._usual.observe(ended)
        self._due_s = start_s + interval_s

        # The meter cannot tell the inverter's own use from the home's, but a home without a battery would not have it.
        readings_kwh = np.column_stack([grid_kwh, usual_kwh, load_kwh - self._idle_kwh])
        times_s = ended.start_s, (ended.slot * interval_s).astype(np.float64)
        ((bill, usual_bill, bare_bill),) = self._tariff.bill(readings_kwh, *times_s, interval_s).tolist()
        return BillSoFar(
            since_s=so_far.since_s,
            bill=so_far.bill + bill,
            bill_without_battery=so_far.bill_without_battery + bare_bill,
            privacy=PrivacyCost(
                since_s=privacy.since_s,
                extra_bill=privacy.extra_bill + bill - usual_bill,
                shortfall_kwh=(self._usual_stored_kwh - stored_kwh).item(),
                price=self._tariff.mean_price(*times_s, DAY_S).item(),
            ),
        )

    def _usual_reading(self, ended: Interval, load_kwh: Floats) -> Floats:
        batteries, settings, stored_kwh = self._homes.batteries, self._homes.settings, self._usual_stored_kwh
        lowest_kwh, highest_kwh = batteries.reach_kwh(stored_kwh, load_kwh, settings.interval_h)
        if not settings.site.grid_charging:
            highest_kwh = np.minimum(highest_kwh, np.maximum(load_kwh, 0.0))
        now = Situation(ended.start_s, ended.slot, load_kwh, load_kwh, stored_kwh, lowest_kwh, highest_kwh)
        reading_kwh = self._usual.decide(now)
        self._usual_stored_kwh = stored_kwh + batteries.stored_change_kwh(reading_kwh - load_kwh)
        return reading_kwh
