"""Judges the battery by measured power, since a write that is accepted and read back proves nothing."""

from controller.service import faults
from controller.service.alignment import SKEW_S, Recent
from controller.service.faults import Fault
from controller.service.gauge import Gauge
from controller.service.sensor import SLOWEST_METER_S, Sample

IDLE_W = 60.0
TESTING_W = 200.0
"""A smaller command proves nothing: inverters have dead bands, and their readings have offsets."""
OVERSHOOT = 0.25
PATIENCE_S = 30.0
"""Long enough for an inverter to wake from standby."""

SETTLED_W = 100.0
TELLING_MOVE_W = 300.0
MIRROR_TOLERANCE = 0.3


class FollowWatch:
    """Less power than commanded is no fault, because a cold or nearly full battery gives what it can."""

    def __init__(self, commanded: Recent, gauge: Gauge, lag_s: float) -> None:
        self._commanded = commanded
        self._gauge = gauge
        self._settling_s = lag_s + SKEW_S
        self._astray_s = 0.0
        self._astray_at_w = 0.0
        self._judged_s: float | None = None

    def judge(self, sample: Sample, now_s: float) -> Fault | None:
        commanded_w = self._commanded.since(now_s - self._settling_s)
        elapsed_s, self._judged_s = now_s - (self._judged_s or now_s), now_s
        if not self._follows(sample, min(commanded_w), max(commanded_w)):
            self._astray_s += elapsed_s
            self._astray_at_w = sample.battery.power_w
        elif sample.battery.power_w != self._astray_at_w:  # A stuck reading that a command happens to meet is no proof.
            self._astray_s = 0.0
        if self._astray_s <= PATIENCE_S:
            return None
        self._astray_s = 0.0
        return self._verdict(sample, commanded_w[0])

    def _follows(self, sample: Sample, low_w: float, high_w: float) -> bool:
        measured_w = sample.battery.power_w
        if abs(measured_w) < IDLE_W:
            return low_w < TESTING_W and high_w > -TESTING_W
        # A hybrid inverter stores the solar surplus that it could not export, whatever it is told.
        most_w = max(high_w * (1 + OVERSHOOT), -sample.load_w, 0.0) + TESTING_W
        least_w = min(low_w * (1 + OVERSHOOT), 0.0) - TESTING_W
        return least_w <= measured_w <= most_w

    def _verdict(self, sample: Sample, commanded_w: float) -> Fault | None:
        if abs(sample.battery.power_w) < IDLE_W and self._gauge.excuses(commanded_w, sample.battery):
            return None
        return faults.BATTERY_REVERSED if _mirrors(sample.battery.power_w, commanded_w) else faults.NOT_FOLLOWING


class SignWatch:
    """When the battery moves, the meter must move with it.

    With a wrong sign the loop runs away to a rating and stays there, so no more evidence would come; but one move
    against the battery can be a load that switched at that moment. So after one, the battery is rested, and its move
    back decides.
    """

    def __init__(self, commanded: Recent, lag_s: float) -> None:
        self._commanded = commanded
        self._test_s = 2 * (lag_s + SKEW_S + SLOWEST_METER_S)
        self._settled: Sample | None = None
        self._suspicion: Fault | None = None
        self._suspected_s = 0.0

    @property
    def wants_rest(self) -> bool:
        return self._suspicion is not None

    def judge(self, sample: Sample, now_s: float) -> Fault | None:
        if now_s - self._suspected_s > self._test_s:
            self._suspicion = None
        if sample.doubt_w > SETTLED_W:
            return None
        before, self._settled = self._settled or sample, sample
        moved_w = sample.battery.power_w - before.battery.power_w
        if abs(moved_w) < TELLING_MOVE_W:
            return None
        suspicion, self._suspicion = self._suspicion, None
        if not _mirrors(sample.grid_w - before.grid_w, moved_w):
            return None
        if suspicion is None:
            is_battery = any(_mirrors(sample.battery.power_w, power_w) for power_w in self._commanded.since(now_s))
            self._suspicion = faults.BATTERY_REVERSED if is_battery else faults.METER_REVERSED
            self._suspected_s = now_s
        return suspicion


def _mirrors(power_w: float, other_w: float) -> bool:
    return abs(power_w + other_w) < MIRROR_TOLERANCE * abs(other_w)
