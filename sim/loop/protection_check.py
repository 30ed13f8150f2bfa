"""Holds the service's word against the plant's truth."""

import math
from collections import deque

from controller.service.status import Protection, Status
from sim.plant import PlantState

STEP_W = 500.0
SHOWN_SHARE = 0.75
STEADY_W = 150.0
STEADY_S = 25.0
LONGEST_SHOWN_S = 20.0
"""A battery needs some seconds to meet each step, so a second in which the load is hidden takes half of one off."""


class ProtectionChecker:
    """Counts the times that the status said "Protected" while the meter went on showing a change of the load.

    Changes are measured from the last moment at which the load had been steady for a while. A big load that the
    status has declared to pass through is left out.
    """

    def __init__(self) -> None:
        self._loads: deque[tuple[float, float]] = deque()
        self._steady_load_w = self._steady_battery_w = 0.0
        self._shown_s, self._last_s = 0.0, -math.inf
        self.false_claims = 0

    def watch(self, now_s: float, status: Status, truth: PlantState) -> None:
        elapsed_s, self._last_s = min(now_s - self._last_s, 2.0), now_s
        load_w = truth.load_w - (status.readings.passing_w if status.readings else 0.0)
        self._loads.append((now_s, load_w))
        while now_s - self._loads[0][0] > STEADY_S:
            self._loads.popleft()
        if all(abs(earlier_w - load_w) < STEADY_W for _, earlier_w in self._loads):
            self._steady_load_w, self._steady_battery_w = load_w, truth.battery_w
        step_w, met_w = load_w - self._steady_load_w, truth.battery_w - self._steady_battery_w
        is_shown = abs(step_w) >= STEP_W and abs(met_w) < (1 - SHOWN_SHARE) * abs(step_w)
        if not is_shown:
            self._shown_s = max(self._shown_s - elapsed_s / 2, 0.0)
        elif status.protection is Protection.FULL:
            self._shown_s += elapsed_s
        if self._shown_s > LONGEST_SHOWN_S:
            self._shown_s, self.false_claims = 0.0, self.false_claims + 1
