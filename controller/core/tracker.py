"""The fast loop: makes the interval's metered energy land on the target, and keeps grid power flat on the way.

It feeds the measured load forward. Its only memory of error is the interval's metered energy, which starts afresh
with each interval, so it cannot wind up.

A battery that lags would answer a short pulse only after it is over, and so export. So it is asked for more power, or
for the other direction, only once that has been wanted for a moment. Less power is never delayed.
"""

from collections import deque

import numpy as np

from controller.core.export_cover import EXPORT_KW
from controller.core.integrator import IntervalIntegrator
from controller.core.settings import Settings
from controller.core.snapshot import Snapshot
from models.arrays import Floats, Number, clamp
from models.days import HOUR_S

SHORTEST_CATCH_UP = 0.1
"""As a share of the interval. Making up an error any faster would show as a spike before each interval's end."""
PULSING_CATCH_UP_H = 0.2
"""The metered energy ripples with a pulsing load. Making that up any faster would answer the pulses after all."""
DWELL = 0.5
"""As a share of the battery's lag."""
LONGEST_DWELL_S = 2.0


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self._interval_h = settings.interval_h
        self._dwell_s = min(DWELL * settings.lag_s, LONGEST_DWELL_S)
        self._wanted_kw: deque[tuple[float, Floats]] = deque()

    def power_kw(
        self, target_kwh: Number, so_far: IntervalIntegrator, now: Snapshot, cover_h: Floats | None = None
    ) -> Floats:
        """The battery power that steers this interval's reading to `target_kwh`.

        `so_far` includes the export that is still to come. For `cover_h`, that takes the place of the target power.
        """
        target_kw = target_kwh / self._interval_h
        behind_kwh = target_kw * so_far.measured_h - so_far.load_kwh - so_far.battery_kwh
        if cover_h is not None:
            behind_kwh = behind_kwh + cover_h * np.maximum(target_kw, -EXPORT_KW)
        catch_up_h = max(so_far.remaining_h, SHORTEST_CATCH_UP * self._interval_h, now.hold_s / HOUR_S)
        if now.pulsing is not None:
            catch_up_h = max(catch_up_h, PULSING_CATCH_UP_H)
        grid_kw = target_kw + behind_kwh / catch_up_h
        wanted_kw: Floats = grid_kw - now.steady_load_kw
        return self._lasting_kw(wanted_kw, now.time_s.item(0)) if self._dwell_s else wanted_kw

    def _lasting_kw(self, wanted_kw: Floats, time_s: float) -> Floats:
        """As much of `wanted_kw` as has been wanted throughout the dwell."""
        self._wanted_kw.append((time_s, wanted_kw))
        while abs(time_s - self._wanted_kw[0][0]) > self._dwell_s:
            self._wanted_kw.popleft()
        lately_kw = np.array([power_kw for _, power_kw in self._wanted_kw])
        return clamp(wanted_kw, np.minimum(np.fmax.reduce(lately_kw), 0.0), np.maximum(np.fmin.reduce(lately_kw), 0.0))
