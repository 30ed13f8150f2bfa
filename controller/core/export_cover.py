"""Keeps the utility's export register from marking the intervals that held a big load.

When a load switches off, a battery that lags feeds the grid until it has followed, and the meter counts those few Wh
apart from imports. So just before each interval ends, its export is topped up to a secret draw of about that size.
The tracker imports as much more beforehand, so the net reading still lands on its target.
"""

import numpy as np

from controller.core.guard import absorbed_kw, rated_power_kw
from controller.core.integrator import IntervalIntegrator
from controller.core.keyed_random import chances
from controller.core.policy import Homes
from controller.core.snapshot import Snapshot
from models.arrays import Floats, known_or
from models.days import HOUR_S

EXPORT_KW = 0.5
LEAST_KWH = 0.0012
"""The register counts whole Wh, so this makes it tick in every interval."""
SWITCHED_KW = 2.5
FOLLOWING_S = 2.0
SWITCHINGS = 2.0
"""The draw reaches up to what this many loads of `SWITCHED_KW` export, over the lag and `FOLLOWING_S`."""
MOST_MEAN_KW = 0.03
"""What the largest draw may cost, as a mean power. Intervals too short for even the least one are not covered."""
SPARE_S = 15.0


class ExportCover:
    def __init__(self, homes: Homes) -> None:
        settings = homes.settings
        self._homes = homes
        self._chances = chances(homes, "export")
        switched_kw = np.minimum(homes.batteries.discharge_kw, SWITCHED_KW)
        most_kwh = SWITCHINGS * switched_kw * (settings.lag_s + FOLLOWING_S) / HOUR_S
        self._spread_kwh = np.clip(most_kwh, 0.0, MOST_MEAN_KW * settings.interval_h - LEAST_KWH)
        self._start_s = self._time_s = np.nan
        self._due_kwh = np.zeros(len(homes.keys))

    @staticmethod
    def suits(homes: Homes) -> bool:
        settings = homes.settings
        is_affordable = MOST_MEAN_KW * settings.interval_h > LEAST_KWH
        return settings.cover_exports and is_affordable and settings.site.export_limit_kw >= 2 * EXPORT_KW

    def update(self, so_far: IntervalIntegrator, now: Snapshot) -> tuple[Floats, Floats]:
        """The hours of export that are still due in this interval, and the power to export now: `EXPORT_KW` or 0."""
        batteries, settings, time_s = self._homes.batteries, self._homes.settings, now.time_s.item(0)
        step_s, self._time_s = min(now.hold_s, abs(time_s - self._time_s)), time_s
        if so_far.start_s.item(0) != self._start_s:
            self._start_s = so_far.start_s.item(0)
            self._due_kwh = LEAST_KWH + self._spread_kwh * self._chances.at(so_far.slot)
        load_kw = absorbed_kw(settings.site, now)
        self._due_kwh = self._due_kwh + known_or(np.minimum(load_kw + now.battery_kw, 0.0), 0.0) * (step_s / HOUR_S)
        due_h = np.maximum(self._due_kwh, 0.0) / EXPORT_KW

        is_time = (so_far.remaining_h - due_h) * HOUR_S < SPARE_S + 2 * settings.lag_s
        _, most_kw = rated_power_kw(batteries, settings.site, now)
        is_able = (load_kw < most_kw) & (now.stored_kwh > batteries.reserve_kwh) & (now.pulsing is None)
        is_in_time = so_far.remaining_h * HOUR_S > 2 * settings.lag_s
        overrun_h = (due_h > 0) * ((settings.lag_s + 1) / HOUR_S)
        return due_h + overrun_h, np.where((due_h > 0) & is_time & is_able & is_in_time, EXPORT_KW, 0.0)
