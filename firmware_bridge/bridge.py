"""Opening devices. Those on one bus share one link."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Self

from firmware_bridge import ports
from firmware_bridge.address import Address, BrokerAddress, bus_of, check_sharing
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Battery, Meter, MeterReading, Storage, WriteBudget
from firmware_bridge.modbus import ModbusLink
from firmware_bridge.modbus_battery import ModbusBattery
from firmware_bridge.modbus_meter import ModbusMeter
from firmware_bridge.p1 import P1Parser
from firmware_bridge.profiles import BatteryProfile, MeterProfile
from firmware_bridge.registers import Registers
from firmware_bridge.sml import SmlParser
from firmware_bridge.stream_meter import StreamMeter


def refuse_wear(register: str, storage: Storage) -> bool:
    return False


class Bridge:
    """Opening a device does no I/O: its link connects at the first request, and again after a failure."""

    def __init__(self, clock: Clock = time, open_port: ports.PortOpener = ports.open_port) -> None:
        self._clock = clock
        self._open_port = open_port
        self._links: dict[str, ModbusLink] = {}
        self._closers = ExitStack()

    def meter(self, profile: MeterProfile, url: str, unit_id: int | None = None, *, reverse: bool = False) -> Meter:
        """`reverse` is for a meter that is wired the wrong way round."""
        meter: Meter
        if isinstance(address := profile.address(url), BrokerAddress):
            from firmware_bridge.mqtt_devices import MqttMeter

            meter = self._closers.enter_context(closing(MqttMeter(profile, address, self._clock)))
        elif profile.read:
            registers = self._registers(profile, url, unit_id)
            meter = ModbusMeter(profile.read, registers, frozenset(profile.registers), self._clock)
        else:
            parser = P1Parser if profile.protocol == "p1" else SmlParser
            meter = StreamMeter(profile, address, parser, self._clock, self._open_port)
            self._closers.callback(meter.close)
        return ReversedMeter(meter) if reverse else meter

    def battery(
        self, profile: BatteryProfile, url: str, unit_id: int | None = None, *, budget: WriteBudget = refuse_wear
    ) -> Battery:
        if isinstance(address := profile.address(url), BrokerAddress):
            from firmware_bridge.mqtt_devices import MqttBattery

            return self._closers.enter_context(closing(MqttBattery(profile, address, self._clock)))
        assert profile.read, "every Modbus profile has formulas"
        return ModbusBattery(profile, profile.read, self._registers(profile, url, unit_id), budget, self._clock)

    def close(self) -> None:
        """Close every port. This hands nothing back."""
        self._closers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _registers(self, profile: MeterProfile | BatteryProfile, url: str, unit_id: int | None) -> Registers:
        return Registers(profile, self._link(profile.address(url)), profile.unit_id if unit_id is None else unit_id)

    def _link(self, address: Address) -> ModbusLink:
        bus = bus_of(address)
        if bus not in self._links:
            self._links[bus] = ModbusLink(address, self._clock, self._open_port)
            self._closers.callback(self._links[bus].close)
        check_sharing(address, self._links[bus].address)
        return self._links[bus]


class ReversedMeter:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def read(self) -> MeterReading:
        reading = self._meter.read()
        return replace(reading, power_w=-reading.power_w, phases_w=tuple(-watts for watts in reading.phases_w))
