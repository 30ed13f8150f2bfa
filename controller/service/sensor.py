"""Opens the devices that a config names, and reads them each tick.

A device's last answer stands in for a few that fail.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

from controller.config import Config
from controller.config.devices import MeterSection
from controller.errors import InputError
from controller.service import faults
from controller.service.faults import ActiveFault, Cause
from firmware_bridge.bridge import Bridge, refuse_wear
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Battery, BatteryReading, Meter, MeterReading, WriteBudget
from firmware_bridge.errors import DeviceError, NoSampleYetError, SetupError

STALE_S = 5.0
SLOWEST_METER_S = 12.0
STABLE_GRID_S = 300.0
BIG_LOAD_RETRY_S = 30.0


@dataclass(frozen=True)
class SiteDevices:
    meter: Meter
    battery: Battery
    big_load_meter: Meter | None = None

    @classmethod
    def open(cls, config: Config, bridge: Bridge, budget: WriteBudget = refuse_wear) -> Self:
        """This does no I/O."""

        def meter(section: MeterSection) -> Meter:
            return bridge.meter(section.profile, section.url, section.unit_id, reverse=section.reverse)

        try:
            battery = bridge.battery(config.battery.profile, config.battery.url, config.battery.unit_id, budget=budget)
            return cls(meter(config.meter), battery, meter(config.big_load_meter) if config.big_load_meter else None)
        except SetupError as error:
            raise InputError(str(error)) from None


@dataclass(frozen=True, slots=True)
class DeviceSample:
    at_s: float
    """On the monotonic clock."""
    meter: MeterReading
    battery: BatteryReading
    big_load_w: float | None = None


class Sensor:
    def __init__(self, devices: SiteDevices, clock: Clock) -> None:
        self._devices = devices
        self._clock = clock
        self._battery: BatteryReading | None = None
        self._meter: MeterReading | None = None
        self._battery_s = self._meter_s = self._grid_down_s = self._big_load_due_s = -math.inf
        self.big_load_fault: ActiveFault | None = None

    def read(self) -> DeviceSample | ActiveFault:
        fault = self._read_battery()
        if self._clock.monotonic() - self._grid_down_s < STABLE_GRID_S:
            return faults.POWER_CUT
        fault = fault or self._read_meter()
        if fault or self._meter is None or self._battery is None:
            return fault or faults.STARTING
        return DeviceSample(self._clock.monotonic(), self._meter, self._battery, self._read_big_load())

    def _read_battery(self) -> ActiveFault | None:
        try:
            self._battery = self._devices.battery.read()
        except DeviceError as error:
            return self._silence(Cause.BATTERY_SILENT, "the battery", error, self._battery_s)
        self._battery_s = self._clock.monotonic()
        if self._battery.grid_down:
            self._grid_down_s = self._battery_s
        return None

    def _read_meter(self) -> ActiveFault | None:
        try:
            self._meter = self._devices.meter.read()
        except DeviceError as error:
            self._meter = self._meter and replace(self._meter, fresh=False)
            return self._silence(Cause.METER_SILENT, "the meter", error, self._meter_s)
        self._meter_s = self._clock.monotonic()
        return None

    def _read_big_load(self) -> float | None:
        """This meter is only a help: without it, the threshold still finds a big load."""
        if self._devices.big_load_meter is None or self._clock.monotonic() < self._big_load_due_s:
            return None
        try:
            power_w = self._devices.big_load_meter.read().power_w
        except NoSampleYetError:
            return None
        except DeviceError as error:
            self.big_load_fault = ActiveFault.of(Cause.METER_SILENT, "the big load's meter", error)
            self._big_load_due_s = self._clock.monotonic() + BIG_LOAD_RETRY_S
            return None
        self.big_load_fault = None
        return power_w

    def _silence(self, cause: Cause, device: str, error: DeviceError, received_s: float) -> ActiveFault | None:
        if self._clock.monotonic() - received_s <= STALE_S:
            return None
        return faults.STARTING if isinstance(error, NoSampleYetError) else ActiveFault.of(cause, device, error)
