"""The physical facts of the emulated installation."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Hardware:
    capacity_kwh: float = 5.0
    """The nameplate: 0 to 100 %."""
    max_charge_w: float = 2500.0
    max_discharge_w: float = 2500.0
    round_trip_efficiency: float = 0.9
    """From AC to AC. Each direction loses its square root."""
    inverter_efficiency: float = 0.96
    """Between the AC side and the DC side, where some devices measure."""
    soc_percent: float = 50.0
    own_min_soc_percent: float = 5.0
    """Below this the battery refuses to discharge, whoever asks."""
    charge_window_percent: tuple[float, float] = (0.0, 100.0)
    """What the controller has promised to keep to. Only the count of violations uses it."""
    lag_s: float = 2.0
    ramp_w_per_s: float = 1000.0
    idle_loss_w: float = 0.0
    timeout_overshoot: float = 1.0
    """The device's real timeout over its nominal one."""
    meter_period_s: float | None = None
    """None for the meter's usual period."""
    inverter_limit_w: float = math.inf
    """The AC output that solar and the battery share. Solar comes first."""
    export_limit_w: float = math.inf
