"""From guarded battery power to the number that the device is sent."""

import numpy as np

from controller.core.guard import Guard
from controller.core.snapshot import Snapshot
from controller.service.budget import Budget
from firmware_bridge.profiles import BatteryProfile

DEADBAND_W = 50.0
WIDENING_W = 5_000.0
"""Each 1% of the day's writes that is spent ahead of time widens the deadband by 50 W, so the budget lasts the day."""


class Setpoints:
    def __init__(self, profile: BatteryProfile, guard: Guard, budget: Budget) -> None:
        self._profile = profile
        self._guard = guard
        self._budget = budget
        self._standing_w: float | None = None

    @property
    def grid_target_w(self) -> float | None:
        return self._standing_w if self._profile.takes == "grid-target" else None

    def choose(self, power_w: float, now: Snapshot) -> tuple[float, float]:
        """The setpoint for `power_w`, and the battery power that it stands for."""
        offset_w = float(now.load_kw[0]) * 1000 if self._profile.takes == "grid-target" else 0.0
        if self._standing_w is None or not self._may_stand(self._standing_w - offset_w, power_w, now):
            self._standing_w = power_w + offset_w
        return self._standing_w, self._standing_w - offset_w

    def forget(self) -> None:
        self._standing_w = None

    def _may_stand(self, standing_w: float, power_w: float, now: Snapshot) -> bool:
        """A setpoint that may wear flash is left alone while it is near enough, and within every limit."""
        if not self._profile.setpoint_may_wear or power_w == 0:
            return False
        if abs(standing_w - power_w) > DEADBAND_W + WIDENING_W * max(self._budget.lead, 0.0):
            return False
        return not self._guard.check(np.array([standing_w / 1000]), now).binding[0]
