"""Steps the battery on purpose, so that the devices have something to answer. See `response` for the answers."""

import math
from typing import NamedTuple

from controller.service.delivery import SHORTFALL_W, WAKING_S
from controller.service.estimator import Estimate
from controller.service.moves import DETECTABLE_W, STILL_S
from controller.service.response import JITTER_S

OFFSETS_W = (250, 250, 1000, 1000, 2500, 2500)
"""They grow, to stand out from a restless load."""
POWERS_W = (600, 2500)
"""The first open-loop step from rest, and the later ones. A slow meter leaves no time for the small one."""
GRID_TARGETS_W = (1500, 2500)
"""So high that a load that switches off seldom takes the meter below zero."""
STEPS_IN_A_ROUND = 8
BETWEEN_ROUNDS_S = 300.0


class PowerRange(NamedTuple):
    """Battery powers: the command, and the range within which the battery may and can follow."""

    command_w: float
    low_w: float
    high_w: float

    def clamp(self, power_w: float) -> float:
        return min(max(power_w, self.low_w), self.high_w)


def _clear_size_w(now: Estimate, size_w: float) -> float:
    return size_w if size_w > now.least_test_w else OFFSETS_W[-1]


class StepTest:
    """Each step waits for the answer to the last, or the two answers could be confused.

    As a rule a step is an offset on the command, so the load stays hidden. A move of the command is as good a test, so
    for a while the steps give way to those. But once a sign is suspect, so is every command, and the loop is opened:
    the setpoint goes back and forth between two fixed values.
    """

    def __init__(self, now_s: float, *, takes_grid_target: bool) -> None:
        self._takes_grid_target = takes_grid_target
        self._began_s = now_s
        self._steps = 0
        self._stepped_s = self._moved_s = -math.inf
        self._resting_w: float | None = None
        self._offset_w = self._asked_w = 0.0
        self._fixed_w: float | None = None
        self._was_discharging = False

    def power_w(self, now: Estimate, bounds: PowerRange, load_w: float) -> tuple[float, bool]:
        """The battery power to ask for, and whether that is a new step."""
        if now.response.suspect:
            is_due = self._fixed_w is None or self._is_due(now)
            self._fixed_w = self._next_fixed_w(now, bounds) if is_due or self._fixed_w is None else self._fixed_w
            self._asked_w = bounds.clamp(self._fixed_w - load_w * self._takes_grid_target)
            self._stepped_s = now.at_s if is_due else self._stepped_s
            return self._asked_w, is_due
        self._fixed_w = None
        if self._gives_way(now, bounds):
            self._offset_w, self._stepped_s = 0.0, -math.inf
        elif self._is_between_rounds(now):
            self._offset_w = 0.0
        elif self._is_due(now):
            size_w = _clear_size_w(now, OFFSETS_W[self._steps % len(OFFSETS_W)])
            # A battery that has just been taken is not at the command yet.
            present_w = bounds.clamp(bounds.command_w + self._offset_w) if self._steps else now.battery.power_w
            offsets_w = (
                w for w in (0.0, size_w, -size_w) if abs(bounds.clamp(bounds.command_w + w) - present_w) > SHORTFALL_W
            )
            if (offset_w := next(offsets_w, None)) is not None:
                self._offset_w, self._steps, self._stepped_s = offset_w, self._steps + 1, now.at_s
        self._asked_w = bounds.clamp(bounds.command_w + self._offset_w)
        return self._asked_w, self._stepped_s == now.at_s

    def _next_fixed_w(self, now: Estimate, bounds: PowerRange) -> float:
        if self._takes_grid_target:
            present_w = self._fixed_w or abs(now.grid_w)
            return max(GRID_TARGETS_W, key=lambda target_w: abs(target_w - present_w))
        if self._fixed_w is None:  # A meter that shows export without a sign is wrong on one side only.
            self._was_discharging = now.battery.power_w < -DETECTABLE_W
        size_w = POWERS_W[self._fixed_w is not None or now.meter_period_s > JITTER_S]
        if abs(now.battery.power_w) >= max(POWERS_W[0], size_w / 2) or self._fixed_w:
            return 0.0
        goes_down = -bounds.low_w > SHORTFALL_W if self._was_discharging else bounds.high_w < min(size_w, -bounds.low_w)
        return bounds.clamp(-size_w if goes_down else size_w)

    def _answer_s(self, now: Estimate) -> float:
        timing = now.timing
        return timing.slowest_lag_s + timing.longest_skew_s + now.meter_period_s + STILL_S + 2 * JITTER_S

    def _is_due(self, now: Estimate) -> bool:
        """A battery that has not followed is given the time to be found out."""
        is_short = abs(now.battery.power_w - self._asked_w) > SHORTFALL_W
        is_slow = is_short or self._takes_grid_target
        timeout_s = self._answer_s(now) + is_slow * (now.timing.settling_s + WAKING_S)
        is_answered = max(now.response.tested_s, now.at_s - timeout_s) >= self._stepped_s
        return is_answered or now.delivery.anomaly_s > self._stepped_s

    def _is_between_rounds(self, now: Estimate) -> bool:
        """Where the load hides every answer, the steps must not go on for ever."""
        has_ended = self._steps > 0 and self._steps % STEPS_IN_A_ROUND == 0 and self._is_due(now)
        return has_ended and now.at_s - self._stepped_s < BETWEEN_ROUNDS_S

    def _gives_way(self, now: Estimate, bounds: PowerRange) -> bool:
        self._resting_w = now.battery.power_w if self._resting_w is None else self._resting_w
        if abs(bounds.command_w - self._resting_w) > SHORTFALL_W:
            self._resting_w, self._moved_s = bounds.command_w, now.at_s
        is_moving = now.at_s - self._moved_s < now.timing.dead_time_s + now.meter_period_s + STILL_S + JITTER_S
        is_anomaly = now.delivery.anomaly_s > now.response.shown_s
        return is_moving and not is_anomaly and now.at_s - self._began_s < 2 * self._answer_s(now)
