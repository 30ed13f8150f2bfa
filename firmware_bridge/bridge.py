"""Opening devices. Those on one Modbus bus share one link."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Self

from firmware_bridge.address import Address, BrokerAddress, NetworkAddress, WebAddress, bus_of, check_sharing
from firmware_bridge.clock import Clock
from firmware_bridge.devices import Battery, Meter, MeterReading, Storage, WriteBudget
from firmware_bridge.modbus import ModbusLink
from firmware_bridge.points import PolledMeter, PolledPoints
from firmware_bridge.polled_battery import PolledBattery
from firmware_bridge.ports import Channel, PortOpener, SerialPort, TcpPort
from firmware_bridge.profiles import BatteryProfile, MeterProfile
from firmware_bridge.registers import Registers
from firmware_bridge.stream_meter import StreamMeter


def open_port(address: Address) -> Channel[Any, Any]:
    if isinstance(address, WebAddress):
        from firmware_bridge.http_client import HttpClient  # Most gateways never need urllib3.

        return HttpClient(address)
    return TcpPort(address) if isinstance(address, NetworkAddress) else SerialPort(address)


def refuse_wear(register: str, storage: Storage) -> bool:
    return False


class Bridge:
    """Opening a device does no I/O: its link connects at the first request, and again after a failure."""

    def __init__(self, clock: Clock = time, open_port: PortOpener = open_port) -> None:
        self._clock = clock
        self._open_port = open_port
        self._links: dict[str, ModbusLink] = {}
        self._closers = ExitStack()

    def meter(self, profile: MeterProfile, url: str, unit_id: int | None = None, *, reverse: bool = False) -> Meter:
        """`reverse` is for a meter that is wired the wrong way round."""
        meter: Meter
        address = profile.address(url)
        if isinstance(address, BrokerAddress | WebAddress):
            profile = profile.selecting(address.selection)
        if isinstance(address, BrokerAddress):
            from firmware_bridge.mqtt_devices import MqttMeter

            meter = self._closers.enter_context(closing(MqttMeter(profile, address, self._clock)))
        elif profile.read:
            meter = PolledMeter(profile, self._points(profile, address, unit_id), self._clock)
        else:
            meter = self._closers.enter_context(closing(StreamMeter(profile, address, self._clock, self._open_port)))
        return ReversedMeter(meter) if reverse else meter

    def battery(
        self, profile: BatteryProfile, url: str, unit_id: int | None = None, *, budget: WriteBudget = refuse_wear
    ) -> Battery:
        if isinstance(address := profile.address(url), BrokerAddress):
            from firmware_bridge.mqtt_devices import MqttBattery

            return self._closers.enter_context(closing(MqttBattery(profile, address, self._clock)))
        return PolledBattery(profile, self._points(profile, address, unit_id), budget, self._clock)

    def close(self) -> None:
        """Close every port. This hands nothing back."""
        self._closers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _points(self, profile: MeterProfile | BatteryProfile, address: Address, unit_id: int | None) -> PolledPoints:
        if isinstance(address, WebAddress):
            from firmware_bridge.http import HttpLink
            from firmware_bridge.http_fields import HttpFields

            link = self._closers.enter_context(closing(HttpLink(profile, address, self._clock, self._open_port)))
            return HttpFields(profile, link)
        return Registers(profile, self._link(address), profile.unit_id if unit_id is None else unit_id)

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
