"""A meter that is polled, over Modbus or HTTP."""

from firmware_bridge.clock import Clock
from firmware_bridge.devices import MeterReading
from firmware_bridge.formula import Values
from firmware_bridge.points import PolledPoints
from firmware_bridge.profiles import MeterProfile
from firmware_bridge.readings import meter_reading


class PolledMeter:
    def __init__(self, profile: MeterProfile, points: PolledPoints, clock: Clock) -> None:
        assert profile.read, "every polled meter has formulas"
        self._formulas = profile.read
        self._points = points
        # These may go beyond the formulas: a voltage shows that the meter is alive while power stands still.
        self._names = frozenset(name for name, point in profile.points.items() if not point.write_only)
        self._clock = clock
        self._sample: Values = {}
        self._sampled_s = 0.0

    def read(self) -> MeterReading:
        values = self._points.poll(self._names)
        reading = meter_reading(self._formulas, values, self._points)
        now_s = self._clock.monotonic()
        if fresh := values != self._sample:
            self._sample, self._sampled_s = values, now_s
        return MeterReading(reading.power_w, reading.phases_w, fresh, now_s - self._sampled_s)
