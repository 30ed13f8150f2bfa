"""The fast loop: makes the interval's metered energy land on the target, and keeps grid power flat on the way.

It feeds the measured load forward. Its only memory of error is the interval's metered energy, which starts afresh
with each interval, so it cannot wind up.
"""

import numpy as np

from controller.core.ledger import Ledger
from controller.core.settings import HOUR_S, Settings
from controller.core.snapshot import Snapshot
from models.arrays import Floats

SHORTEST_CATCH_UP = 0.1
"""As a share of the interval. Making up an error any faster would show as a spike before each interval's end."""


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self._interval_h = settings.interval_h

    def power_kw(self, target_kwh: Floats, ledger: Ledger, now: Snapshot) -> Floats:
        """The battery power that steers this interval's reading to `target_kwh`."""
        target_kw = target_kwh / self._interval_h
        behind_kwh = target_kw * ledger.measured_h - ledger.load_kwh - ledger.battery_kwh
        catch_up_h = max(ledger.remaining_h, SHORTEST_CATCH_UP * self._interval_h, now.hold_s / HOUR_S)
        grid_kw: Floats = target_kw + behind_kwh / catch_up_h
        return np.subtract(grid_kw, now.load_kw)
