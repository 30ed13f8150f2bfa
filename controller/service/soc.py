"""Turns the reported state of charge into the stored energy that the controller sees.

Many batteries report whole percents, so between steps the charge is counted from measured power. A cell's voltage
rebounds when its load stops, so an end of the window, once reached, holds until the charge is clear of it.
"""

import math

from controller.config.devices import BatterySection
from firmware_bridge.devices import BatteryReading
from models import losses
from models.days import HOUR_S

ROUNDING_PERCENT = 0.5
LONGEST_COUNT_S = 10.0
TOUCH_PERCENT = 0.05
CLEAR_PERCENT = 2.0


class SocEstimator:
    def __init__(self, section: BatterySection) -> None:
        self._section = section
        self._floor_percent = max(section.min_soc_percent, section.backup_reserve_percent)
        self._percent: float | None = None
        self._reported_percent = self._counted_to_s = 0.0
        self._empty_until_percent = -math.inf
        self._full_until_percent = math.inf

    @property
    def is_empty(self) -> bool:
        return self._empty_until_percent > -math.inf

    @property
    def is_full(self) -> bool:
        return self._full_until_percent < math.inf

    def stored_kwh(self, reading: BatteryReading, now_s: float) -> float:
        percent = self._percent = self._counted_percent(reading, now_s)
        self._reported_percent, self._counted_to_s = reading.soc_percent, now_s
        self._latch(min(percent, reading.soc_percent), max(percent, reading.soc_percent))
        if self.is_empty:
            percent = min(percent, self._floor_percent)
        elif self.is_full:
            percent = max(percent, self._section.max_soc_percent)
        return self._section.stored_kwh(percent)

    def _counted_percent(self, reading: BatteryReading, now_s: float) -> float:
        reported = reading.soc_percent
        if self._percent is None or reported >= 100 or now_s - self._counted_to_s > LONGEST_COUNT_S:
            return reported
        ac_kwh = reading.power_w / 1000 * (now_s - self._counted_to_s) / HOUR_S
        stored_kwh = float(losses.stored_change(ac_kwh, losses.one_way(self._section.round_trip_efficiency)))
        counted = self._percent + 100 * stored_kwh / self._section.capacity_kwh
        if reported == self._reported_percent:  # Counting on also keeps the window if the report has frozen.
            return counted
        return min(max(counted, reported - ROUNDING_PERCENT), reported + ROUNDING_PERCENT)

    def _latch(self, least_percent: float, most_percent: float) -> None:
        if least_percent <= self._floor_percent + TOUCH_PERCENT:
            self._empty_until_percent = self._floor_percent + CLEAR_PERCENT
        elif least_percent >= self._empty_until_percent:
            self._empty_until_percent = -math.inf
        if most_percent >= self._section.max_soc_percent - TOUCH_PERCENT:
            self._full_until_percent = self._section.max_soc_percent - CLEAR_PERCENT
        elif most_percent <= self._full_until_percent:
            self._full_until_percent = math.inf
