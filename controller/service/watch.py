"""Judges the battery by measured power, since a write that is accepted and read back proves nothing."""

import math

from controller.service import faults
from controller.service.alignment import RAMP_S, SKEW_S, Recent
from controller.service.faults import Fault
from controller.service.gauge import Gauge
from controller.service.sensor import SLOWEST_METER_S, Sample

IDLE_W = 60.0
TESTING_W = 200.0
"""A smaller command proves nothing: inverters have dead bands, and their readings have offsets."""
OVERSHOOT = 0.25
PATIENCE_S = 20.0
"""With the settling time, long enough for an inverter to wake from standby."""
FORGIVENESS = 0.1
"""A second of following makes up for this much of a second astray, so a loop that swings is caught too."""
OPPOSITION = 3
"""A second of doing the very opposite counts this many times."""
MOST_PER_SAMPLE_S = 3.0
"""A sample from a slow meter does not speak for all the time since the last."""

SETTLED_W = 100.0
TELLING_MOVE_W = 300.0
MIRROR_TOLERANCE = 0.3
PROVING_MOVES = 3
BETWEEN_TESTS_S = 300.0


class FollowWatch:
    """Less power than commanded is no fault, because a cold or nearly full battery gives what it can."""

    def __init__(self, commanded: Recent, gauge: Gauge, lag_s: float, now_s: float) -> None:
        self._commanded = commanded
        self._gauge = gauge
        self._settling_s = lag_s + SKEW_S + RAMP_S
        self._astray_s = 0.0
        self._judged_s = now_s

    def judge(self, sample: Sample, now_s: float, grid_target_w: float | None) -> Fault | None:
        commanded_w = self._commanded.since(now_s - self._settling_s)
        if grid_target_w is not None:
            # Such a battery answers the load before we hear of it: what it should do shows only on a fresh meter.
            if sample.doubt_w == math.inf:
                return None
            if abs(sample.grid_w - grid_target_w) < TESTING_W:
                self._astray_s = 0.0
            commanded_w.append(sample.battery.power_w + grid_target_w - sample.grid_w)
        elapsed_s, self._judged_s = min(now_s - self._judged_s, MOST_PER_SAMPLE_S), now_s
        follows = _follows(sample, min(commanded_w), max(commanded_w))
        opposes = not follows and _opposes(sample, self._commanded.since(now_s - 2 * self._settling_s))
        weight = -FORGIVENESS if follows else OPPOSITION if opposes else 1
        self._astray_s = max(self._astray_s + weight * elapsed_s, 0.0)
        if self._astray_s <= PATIENCE_S:
            return None
        self._astray_s = 0.0
        if abs(sample.battery.power_w) < IDLE_W and self._gauge.excuses(commanded_w[0], sample.battery):
            return None
        return faults.BATTERY_REVERSED if opposes else faults.NOT_FOLLOWING


class SignWatch:
    """When the battery moves, the meter must move with it.

    With a wrong sign the loop runs away to a rating and stays there, so no more evidence would come; but one move
    against the battery can be a load that switched at that moment. So such a move, or reaching a rating by one that
    proved nothing, is a strike: the battery is rested, and its move back is the next test. A right move clears the
    strikes. A cooker's thermostat can fake such moves, so a sign that has proved right is doubted only at a rating,
    and is allowed a third strike.
    """

    def __init__(self, commanded: Recent, lag_s: float) -> None:
        self._commanded = commanded
        self._test_s = lag_s + SKEW_S + RAMP_S + 2 * SLOWEST_METER_S
        self._settled: Sample | None = None
        self._right_moves = self._strikes = 0
        self._moved_rightly = False
        self._struck_s = -math.inf
        self._suspicion = faults.METER_REVERSED
        self.wants_rest = False

    def judge(self, sample: Sample, now_s: float, *, at_rating: bool) -> Fault | None:
        if now_s - self._struck_s > self._test_s:
            self._strikes, self.wants_rest = 0, False
        if sample.doubt_w > SETTLED_W:
            return None
        before, self._settled = self._settled or sample, sample
        battery_moved_w, grid_moved_w = sample.battery.power_w - before.battery.power_w, sample.grid_w - before.grid_w
        is_proved = self._right_moves >= PROVING_MOVES
        if abs(battery_moved_w) >= TELLING_MOVE_W:
            self._moved_rightly = _mirrors(-grid_moved_w, battery_moved_w)
            if _mirrors(grid_moved_w, battery_moved_w) and (at_rating or self._strikes or not is_proved):
                self._strike(sample, now_s)
            else:
                self.wants_rest = False
            if self._moved_rightly:
                self._right_moves, self._strikes = self._right_moves + 1, 0
        elif at_rating and abs(sample.battery.power_w) >= TELLING_MOVE_W and self._is_due_a_test(now_s):
            self._strike(sample, now_s)
        return self._suspicion if self._strikes >= (3 if is_proved else 2) else None

    def _is_due_a_test(self, now_s: float) -> bool:
        return not self._moved_rightly and now_s - self._struck_s > BETWEEN_TESTS_S

    def _strike(self, sample: Sample, now_s: float) -> None:
        if not self._strikes:
            is_battery = _opposes(sample, self._commanded.since(now_s))
            self._suspicion = faults.BATTERY_REVERSED if is_battery else faults.METER_REVERSED
        self._strikes, self._struck_s, self.wants_rest = self._strikes + 1, now_s, not self.wants_rest


def _follows(sample: Sample, low_w: float, high_w: float) -> bool:
    measured_w = sample.battery.power_w
    if abs(measured_w) < IDLE_W:
        return low_w < TESTING_W and high_w > -TESTING_W
    # A hybrid inverter stores the solar surplus that it could not export, whatever it is told.
    most_w = max(high_w * (1 + OVERSHOOT), -sample.load_w, 0.0) + TESTING_W
    least_w = min(low_w * (1 + OVERSHOOT), 0.0) - TESTING_W
    return least_w <= measured_w <= most_w


def _opposes(sample: Sample, commanded_w: list[float]) -> bool:
    return any(_mirrors(sample.battery.power_w, power_w) for power_w in commanded_w)


def _mirrors(power_w: float, other_w: float) -> bool:
    return abs(power_w + other_w) < MIRROR_TOLERANCE * abs(other_w)
