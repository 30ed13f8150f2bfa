"""An emulated MQTT device's connection to the user's own broker."""

import json
import math
import socket
import time
from collections import deque

from controller.errors import InputError, RunError
from firmware_bridge.address import BrokerAddress, parse_address
from firmware_bridge.errors import LinkError, SetupError
from sim.plant.profile_devices import MqttDevice
from sim.plant.server import Connection
from sim.plant.wire import Bus

BATTERY_PERIOD_S = 1.0


class BrokerClient:
    def __init__(self, bus: Bus, broker_url: str | None) -> None:
        from firmware_bridge.mqtt import MqttLink

        self.bus, (self._side,) = bus, bus.sides
        place, mark, options = (broker_url or "").partition("?")
        self.url = f"{place.rstrip('/')}/plant/{self._side}{mark}{options}"
        try:
            address = parse_address(self.url)
        except SetupError:
            address = None
        if not isinstance(address, BrokerAddress):
            raise InputError(f"the {self._side} speaks MQTT, so it needs a broker: add --broker mqtt://HOST")
        self._topic = address.topic
        self._commands: deque[bytes] = deque(maxlen=100)
        self._published_s = -math.inf
        self._link = MqttLink(address, {f"{self._topic}/command": self._commands.append})
        try:
            self._link.wait_for_broker(time)
        except LinkError as error:
            self._link.close()
            raise RunError(str(error)) from None

    def waitables(self) -> list[Connection | socket.socket]:
        return []

    def serve(self) -> None:
        plant, device = self.bus.plant, self.bus.plant.device(self._side)
        assert isinstance(device, MqttDevice)
        plant.advance()
        if not plant.is_alive(self._side):
            self._commands.clear()
            return
        while self._commands:
            device.receive(self._commands.popleft())
        if plant.now_s - self._published_s >= (plant.meter_period_s if self._side == "meter" else BATTERY_PERIOD_S):
            self._published_s = plant.now_s
            plant.update_registers(self._side)
            for topic, document in device.messages(plant.sample).items():
                self._link.publish(topic.replace("{topic}", self._topic), json.dumps(document))

    def close(self) -> None:
        self._link.close()
