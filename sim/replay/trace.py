"""What happened to one home in a replay."""

from dataclasses import dataclass

import numpy as np

from controller.core.battery import BatterySpec
from models.arrays import Bools, Floats


@dataclass(frozen=True)
class Rows:
    """Load and battery energy at the recording's own step, from the trace's start."""

    step_s: int
    load_kwh: Floats
    battery_kwh: Floats

    @property
    def grid_kwh(self) -> Floats:
        return self.load_kwh + self.battery_kwh


@dataclass(frozen=True)
class Trace:
    """One value for each meter interval from `start_s`, warm-up included. `load_kwh` is NaN where there is no data."""

    meter_id: str
    policy: str
    battery: BatterySpec
    timezone: str
    start_s: int
    interval_s: int
    load_kwh: Floats
    battery_kwh: Floats
    """On the AC side."""
    stored_kwh: Floats
    """At the interval's end."""
    complete: Bools
    """Whether the recording covers the whole interval. No other interval is scored."""
    limits: np.ndarray
    """The `Limit`s that the battery stood at during the interval."""
    limited_share: Floats
    """How much of the interval it stood at one."""
    curtailed_kwh: Floats
    """Solar lost to the export limit. `load_kwh` is net of the rest only."""
    rows: Rows
    weights: dict[str, Floats]
    """Each expert's weight at the end of each day of the replay."""

    @property
    def grid_kwh(self) -> Floats:
        return self.load_kwh + self.battery_kwh

    @property
    def time_s(self) -> Floats:
        return self.start_s + self.interval_s * np.arange(len(self.load_kwh), dtype=float)

    def scored(self, warmup_days: float) -> Bools:
        """Which intervals count."""
        return self.complete & (self.time_s - self.start_s >= warmup_days * 86_400)
