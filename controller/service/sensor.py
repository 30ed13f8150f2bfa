"""Reads the devices each tick, and says whether the result is fit to steer by."""

import math
from collections import deque
from dataclasses import dataclass

from controller.config import Config
from controller.service import faults
from controller.service.alignment import Aligner, Estimate
from controller.service.devices import Devices
from controller.service.faults import Cause, Fault
from firmware_bridge.clock import Clock
from firmware_bridge.devices import BatteryReading, MeterReading
from firmware_bridge.errors import DeviceError, NoSampleYetError

STALE_S = 5.0
"""How long a device's last answer stands in for one that fails."""
SLOWEST_METER_S = 12.0
STEADIEST_METER_S = 120.0
"""A meter that has not changed for this long is frozen, even if nothing shows that it should have."""
VISIBLE_W = 100.0
"""A change of battery power that any working meter shows."""
FREEZES_OF_A_SLOW_METER = 3
SLOW_METER_MEMORY_S = 180.0
STABLE_GRID_S = 300.0
BIG_LOAD_RETRY_S = 30.0


@dataclass(frozen=True, slots=True)
class Sample:
    load_w: float
    grid_w: float
    """The load, plus the battery's power at the same instant."""
    phase_load_w: tuple[float, ...]
    """Empty unless the meter tells each of the site's phases."""
    big_load_w: float | None
    battery: BatteryReading
    doubt_w: float
    """The uncertainty of the load; infinite if the meter gave no fresh sample in this tick."""
    steady_s: float
    """How long the meter has shown the very same reading."""


class Sensor:
    def __init__(self, config: Config, devices: Devices, aligner: Aligner, clock: Clock) -> None:
        self._devices = devices
        self._aligner = aligner
        self._clock = clock
        self._shares = config.site.battery_shares
        self._battery: BatteryReading | None = None
        self._estimate: Estimate | None = None
        self._phase_load_w: tuple[float, ...] = ()
        self._battery_s = self._meter_s = self._fresh_s = self._grid_down_s = self._big_load_due_s = -math.inf
        self._battery_when_fresh_w = self._steady_s = 0.0
        self._moved_s = math.inf
        self._is_frozen = False
        self._freezes_s: deque[float] = deque([-math.inf], maxlen=FREEZES_OF_A_SLOW_METER)
        self._periods_s: deque[float] = deque(maxlen=5)
        self.big_load_fault: Fault | None = None

    @property
    def meter_period_s(self) -> float | None:
        """How often the meter has lately given a new sample, at best."""
        return min(self._periods_s, default=None)

    def sample(self, grid_target_w: float | None) -> Sample | Fault:
        """`grid_target_w` is what a battery that closes its own loop is holding the meter at."""
        battery_fault = self._read_battery()
        if self._clock.monotonic() - self._grid_down_s < STABLE_GRID_S:
            return faults.POWER_CUT
        if battery_fault or self._battery is None:
            return battery_fault or faults.STARTING
        meter = self._read_meter(self._battery, grid_target_w)
        if isinstance(meter, Fault) or self._estimate is None:
            return meter if isinstance(meter, Fault) else faults.STARTING
        load_w = self._estimate.load_w
        return Sample(
            load_w=load_w,
            grid_w=meter.power_w if meter else load_w + self._battery.power_w,
            phase_load_w=self._phase_load_w,
            big_load_w=self._read_big_load(),
            battery=self._battery,
            doubt_w=self._estimate.doubt_w if meter else math.inf,
            steady_s=self._steady_s,
        )

    def _read_battery(self) -> Fault | None:
        try:
            self._battery = self._devices.battery.read()
        except DeviceError as error:
            return self._silence(Cause.BATTERY_SILENT, "the battery", error, self._battery_s)
        self._battery_s = self._clock.monotonic()
        self._aligner.measured.add(self._battery_s, self._battery.power_w)
        if self._battery.grid_down:
            self._grid_down_s = self._battery_s
        return None

    def _read_meter(self, battery: BatteryReading, grid_target_w: float | None) -> MeterReading | Fault | None:
        """The reading if it is fresh, and None if the last one still stands."""
        try:
            meter = self._devices.meter.read()
        except DeviceError as error:
            return self._silence(Cause.METER_SILENT, "the meter", error, self._meter_s)
        now_s = self._meter_s = self._clock.monotonic()
        self._steady_s = meter.age_s
        is_held = grid_target_w is not None and abs(meter.power_w - grid_target_w) < VISIBLE_W
        if meter.fresh or (is_held and meter.age_s < STEADIEST_METER_S):
            self._take_in(meter, battery, now_s)
            return faults.METER_SLOW if self._keeps_freezing(now_s) else meter
        if abs(battery.power_w - self._battery_when_fresh_w) > VISIBLE_W:
            self._moved_s = min(self._moved_s, now_s)
        if not self._is_frozen and (now_s - self._moved_s > SLOWEST_METER_S or meter.age_s > STEADIEST_METER_S):
            self._is_frozen = True
            self._freezes_s.append(now_s)
        if self._keeps_freezing(now_s):
            return faults.METER_SLOW
        return faults.METER_FROZEN if self._is_frozen else None

    def _take_in(self, meter: MeterReading, battery: BatteryReading, now_s: float) -> None:
        period_s = now_s - self._fresh_s
        if period_s < math.inf:
            self._periods_s.append(period_s)
        self._fresh_s, self._moved_s, self._is_frozen = now_s, math.inf, False
        self._battery_when_fresh_w = battery.power_w
        self._estimate = self._aligner.estimate(meter.power_w, now_s, min(period_s, SLOWEST_METER_S))
        battery_w = meter.power_w - self._estimate.load_w
        phases = zip(meter.phases_w, self._shares, strict=True) if len(meter.phases_w) == len(self._shares) > 1 else ()
        self._phase_load_w = tuple(phase_w - share * battery_w for phase_w, share in phases)

    def _keeps_freezing(self, now_s: float) -> bool:
        return now_s - self._freezes_s[0] < SLOW_METER_MEMORY_S

    def _read_big_load(self) -> float | None:
        """This meter is only a help: without it, the threshold still finds a big load."""
        if self._devices.big_load_meter is None or self._clock.monotonic() < self._big_load_due_s:
            return None
        try:
            power_w = self._devices.big_load_meter.read().power_w
        except NoSampleYetError:
            return None
        except DeviceError as error:
            self.big_load_fault = Fault.of(Cause.METER_SILENT, "the big load's meter", error)
            self._big_load_due_s = self._clock.monotonic() + BIG_LOAD_RETRY_S
            return None
        self.big_load_fault = None
        return power_w

    def _silence(self, cause: Cause, device: str, error: DeviceError, heard_s: float) -> Fault | None:
        if self._clock.monotonic() - heard_s <= STALE_S:
            return None
        return faults.STARTING if isinstance(error, NoSampleYetError) else Fault.of(cause, device, error)
