"""A meter and a battery behind an MQTT broker. docs/devices.md gives the messages.

Every command says when it expires. The battery's adapter must honour that, since nothing else frees the battery if
the gateway dies.
"""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from firmware_bridge.address import BrokerAddress
from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, BatteryReading, Control, MeterReading, Settings
from firmware_bridge.errors import DeviceError, HandBackError, LinkError, NoSampleYetError, NotReadyError, ReadingError
from firmware_bridge.formula import Value, Values
from firmware_bridge.mqtt import Handler, MqttLink
from firmware_bridge.points import DevicePoints, battery_reading, flag, meter_reading
from firmware_bridge.profiles import BatteryProfile, MeterProfile
from firmware_bridge.profiles.schema import Profile

MISSED_PERIODS = 3
BATTERY_TIMEOUT_S = 6.0
POLL_S = 0.05


@dataclass(frozen=True, eq=False)
class ReceivedValues:
    values: Values
    at_s: float


class MqttFields(DevicePoints):
    """A profile's fields, from the latest message on each topic that held any of them."""

    def __init__(
        self, profile: Profile, address: BrokerAddress, patience_s: float, clock: Clock, others: Mapping[str, Handler]
    ) -> None:
        """`others` handle further topics."""
        super().__init__(profile)
        self._timeout_s = patience_s
        self._clock = clock
        self._topics = {name: field.topic.replace("{topic}", address.topic) for name, field in profile.fields.items()}
        self._latest: dict[str, ReceivedValues | None] = dict.fromkeys(self._topics.values())
        self._flaws: dict[str, str] = {}
        self._opened_s: float | None = None
        self.link = MqttLink(
            address, {topic: partial(self._on_message, topic) for topic in self._latest} | dict(others)
        )

    def __str__(self) -> str:
        return f"the message on {' and '.join(self._latest)}"

    def latest(self) -> list[ReceivedValues]:
        """One for each topic. Never waits."""
        self.link.open()
        if self._opened_s is None:
            self._opened_s = self._clock.monotonic()
        if failure := self.link.failure:
            raise failure.with_traceback(None)
        messages = []
        for topic, received in list(self._latest.items()):
            if not received or self._clock.monotonic() - received.at_s > self._timeout_s:
                raise self._silence(topic, self._clock.monotonic() - self._opened_s)
            messages.append(received)
        return messages

    def _silence(self, topic: str, listened_s: float) -> DeviceError:
        if flaw := self._flaws.get(topic):
            return ReadingError(f"the message on {topic} cannot be used", flaw)
        if listened_s <= self._timeout_s:
            return NoSampleYetError(f"no message on {topic} yet")
        return LinkError(
            f"nothing was published on {topic} for {self._timeout_s:g} s",
            "wrong topic",
            "the device publishes too seldom, or only on change",
            "the broker does not let this user read the topic",
        )

    def _on_message(self, topic: str, payload: bytes) -> None:
        """This runs on the link's thread, and only swaps references."""
        try:
            document = json.loads(payload)
        except (ValueError, RecursionError):
            self._flaws[topic] = "it must be a number or JSON"
            return
        fields = {name: field for name, field in self._profile.fields.items() if self._topics[name] == topic}
        values: dict[str, Value] = {}
        for name, field in fields.items():
            if (value := field.value_in(document, values)) is not None:
                values[name] = value
        missing = [name for name in fields if name not in values and not (values and fields[name].optional)]
        if missing:
            self._flaws[topic] = f"it has no value at {', '.join(fields[name].path or 'its top' for name in missing)}"
        else:
            self._latest[topic], self._flaws[topic] = ReceivedValues(values, self._clock.monotonic()), ""


def _merged(messages: list[ReceivedValues]) -> Values:
    return {name: value for received in messages for name, value in received.values.items()}


class MqttMeter:
    def __init__(self, profile: MeterProfile, address: BrokerAddress, clock: Clock) -> None:
        assert profile.read, "every MQTT meter has formulas"
        self._formulas = profile.read
        self._fields = MqttFields(profile, address, MISSED_PERIODS * profile.period_s, clock, {})
        self._clock = clock
        self._last_read: list[ReceivedValues] = []

    def read(self) -> MeterReading:
        """The latest message. Never waits for one."""
        messages = self._fields.latest()
        reading = meter_reading(self._formulas, _merged(messages), self._fields)
        fresh, self._last_read = messages != self._last_read, messages
        return replace(
            reading, fresh=fresh, age_s=self._clock.monotonic() - max(received.at_s for received in messages)
        )

    def close(self) -> None:
        self._fields.link.close()


class MqttBattery:
    def __init__(self, profile: BatteryProfile, address: BrokerAddress, clock: Clock) -> None:
        self._profile = profile
        self._command_topic = f"{address.topic}/command"
        others = {self._command_topic: self._on_command}
        self._fields = MqttFields(profile, address, BATTERY_TIMEOUT_S, clock, others)
        self._clock = clock
        self._sender = secrets.token_hex(4)
        self._taken_s: float | None = None
        self._has_rival = False

    def read(self) -> BatteryReading:
        messages = self._fields.latest()
        reading = battery_reading(self._profile, _merged(messages), self._fields)
        return replace(reading, control=self._control(messages))

    def owner_settings(self) -> Settings:
        self._fields.check_requirements(_merged(self._fields.latest()))
        return {}

    def take_control(self) -> None:
        self._taken_s, self._has_rival = self._clock.monotonic(), False

    def command(self, setpoint_w: float) -> None:
        if self._taken_s is None:
            raise NotReadyError("control of the battery has not been taken")
        if not abs(setpoint_w) <= PLAUSIBLE_POWER_W:
            raise ValueError("a setpoint must be a plausible number of watts")
        self._fields.latest()
        self._send(round(self._profile.from_ac(setpoint_w)))

    def hand_back(self, settings: Settings) -> None:
        self._taken_s = None
        deadline_s = self._clock.monotonic() + BATTERY_TIMEOUT_S
        self._send(None)  # An adapter that has stopped reporting may still be listening.
        messages = self._next_state(after=[], deadline_s=deadline_s)
        self._send(None)
        while self._is_steered(messages := self._next_state(after=messages, deadline_s=deadline_s)) is not False:
            self._send(None)

    def close(self) -> None:
        self._fields.link.close()

    def _next_state(self, after: list[ReceivedValues], deadline_s: float) -> list[ReceivedValues]:
        while self._clock.monotonic() < deadline_s:
            with suppress(NoSampleYetError):
                if set(messages := self._fields.latest()).isdisjoint(after):
                    return messages
            self._clock.sleep(POLL_S)
        raise HandBackError(
            f"{self._fields} does not say that steering has ended",
            "its adapter must answer a power_w of null with steered false",
            "a second controller is steering it",
        )

    def _send(self, power_w: int | None) -> None:
        command = {"power_w": power_w, "expires_in_s": self._profile.timeout_s, "sender": self._sender}
        self._fields.link.publish(self._command_topic, json.dumps(command))

    def _on_command(self, payload: bytes) -> None:
        if self._sender.encode() not in payload:
            self._has_rival = True

    def _is_steered(self, messages: list[ReceivedValues]) -> bool | None:
        return flag(self._profile.read.steered, _merged(messages))

    def _control(self, messages: list[ReceivedValues]) -> Control:
        if self._taken_s is None:
            return Control.FREE
        if self._has_rival:
            return Control.OVERWRITTEN
        has_had_time = min(received.at_s for received in messages) - self._taken_s > BATTERY_TIMEOUT_S
        return Control.LOST if has_had_time and not self._is_steered(messages) else Control.HELD
