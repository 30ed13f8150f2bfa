"""A meter and a battery behind an MQTT broker, for hardware without a profile. docs/devices.md gives the messages.

Every command says when it expires. The battery's adapter must honour that, since nothing else frees the battery if
the gateway dies.
"""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from firmware_bridge.address import BrokerAddress
from firmware_bridge.clock import Clock
from firmware_bridge.devices import PLAUSIBLE_POWER_W, BatteryReading, Control, MeterReading, Settings
from firmware_bridge.errors import HandBackError, LinkError, NoSampleYetError, NotReadyError, ReadingError
from firmware_bridge.mqtt import MqttLink
from firmware_bridge.profiles import BatteryProfile, MeterProfile

MISSED_PERIODS = 3
BATTERY_PATIENCE_S = 6.0
POLL_S = 0.05

T = TypeVar("T")
Watts = Annotated[float, Field(ge=-PLAUSIBLE_POWER_W, le=PLAUSIBLE_POWER_W)]
Rating = Annotated[float, Field(ge=0, le=PLAUSIBLE_POWER_W)]


class MeterMessage(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, title="a number of watts, or JSON with power_w")

    power_w: Watts
    phases_w: tuple[Watts, ...] = Field((), max_length=3)


class BatteryMessage(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, title="JSON with power_w, soc_percent and steered")

    power_w: Watts
    soc_percent: float = Field(ge=0, le=100)
    steered: bool
    max_charge_w: Rating | None = None
    max_discharge_w: Rating | None = None
    solar_w: Rating | None = None
    grid_down: bool | None = None
    calibrating: bool | None = None


@dataclass(frozen=True, eq=False)
class Heard(Generic[T]):
    message: T
    at_s: float


class Feed(Generic[T]):
    """The latest valid message on one topic. `hear` runs on the link's thread, and only swaps references."""

    def __init__(self, topic: str, parse: Callable[[bytes], T], patience_s: float, clock: Clock) -> None:
        self.topic = topic
        self._parse = parse
        self._patience_s = patience_s
        self._clock = clock
        self._latest: Heard[T] | None = None
        self._flaw: str | None = None
        self._opened_s: float | None = None

    def hear(self, payload: bytes) -> None:
        try:
            self._latest, self._flaw = Heard(self._parse(payload), self._clock.monotonic()), None
        except ValidationError as error:
            finding = error.errors()[0]
            self._flaw = f"it must be {error.title} ({': '.join(map(str, (*finding['loc'], finding['msg'])))})"
        except (ValueError, RecursionError):
            self._flaw = "it must be a number or JSON"
        except (LookupError, TypeError):
            self._flaw = "its JSON lacks the field that the URL names"

    def latest(self, link: MqttLink) -> Heard[T]:
        link.open()
        latest, now_s = self._latest, self._clock.monotonic()
        if self._opened_s is None:
            self._opened_s = now_s
        if failure := link.failure:
            raise failure.with_traceback(None)
        if latest and now_s - latest.at_s <= self._patience_s:
            return latest
        if self._flaw:
            raise ReadingError(f"the message on {self.topic} cannot be used", self._flaw)
        if now_s - self._opened_s <= self._patience_s:
            raise NoSampleYetError(f"no message on {self.topic} yet")
        raise LinkError(
            f"nothing was published on {self.topic} for {self._patience_s:g} s",
            "wrong topic",
            "the device publishes too seldom, or only on change",
            "the broker does not let this user read the topic",
        )


class MqttMeter:
    def __init__(self, profile: MeterProfile, address: BrokerAddress, clock: Clock) -> None:
        self._path = address.json_field.split(".") if address.json_field else []
        self._feed = Feed(address.topic, self._parse, MISSED_PERIODS * profile.period_s, clock)
        self._link = MqttLink(address, {address.topic: self._feed.hear})
        self._clock = clock
        self._last_read: Heard[MeterMessage] | None = None

    def read(self) -> MeterReading:
        """The latest message. Never waits for one."""
        heard = self._feed.latest(self._link)
        fresh, self._last_read = heard is not self._last_read, heard
        return MeterReading(heard.message.power_w, heard.message.phases_w, fresh, self._clock.monotonic() - heard.at_s)

    def close(self) -> None:
        self._link.close()

    def _parse(self, payload: bytes) -> MeterMessage:
        value = json.loads(payload)
        for key in self._path:
            value = value[key]
        return MeterMessage.model_validate(value if isinstance(value, dict) else {"power_w": value})


class MqttBattery:
    def __init__(self, profile: BatteryProfile, address: BrokerAddress, clock: Clock) -> None:
        self._expires_in_s = profile.timeout_s
        self._command_topic = f"{address.topic}/command"
        self._feed = Feed(f"{address.topic}/state", BatteryMessage.model_validate_json, BATTERY_PATIENCE_S, clock)
        self._link = MqttLink(address, {self._feed.topic: self._feed.hear, self._command_topic: self._hear_command})
        self._clock = clock
        self._sender = secrets.token_hex(4)
        self._taken_s: float | None = None
        self._has_rival = False

    def read(self) -> BatteryReading:
        heard = self._feed.latest(self._link)
        return BatteryReading(**heard.message.model_dump(exclude={"steered"}), control=self._control(heard))

    def owner_settings(self) -> Settings:
        self._feed.latest(self._link)
        return {}

    def take_control(self) -> None:
        self._taken_s, self._has_rival = self._clock.monotonic(), False

    def command(self, setpoint_w: float) -> None:
        if self._taken_s is None:
            raise NotReadyError("control of the battery has not been taken")
        if not abs(setpoint_w) <= PLAUSIBLE_POWER_W:
            raise ValueError("a setpoint must be a plausible number of watts")
        self._feed.latest(self._link)
        self._send(round(setpoint_w))

    def hand_back(self, settings: Settings) -> None:
        self._taken_s = None
        deadline_s = self._clock.monotonic() + BATTERY_PATIENCE_S
        self._send(None)  # An adapter that has stopped reporting may still be listening.
        heard = self._next_state(after=None, deadline_s=deadline_s)
        self._send(None)
        while (heard := self._next_state(after=heard, deadline_s=deadline_s)).message.steered:
            self._send(None)

    def close(self) -> None:
        self._link.close()

    def _next_state(self, after: Heard[BatteryMessage] | None, deadline_s: float) -> Heard[BatteryMessage]:
        while self._clock.monotonic() < deadline_s:
            with suppress(NoSampleYetError):
                if (heard := self._feed.latest(self._link)) is not after:
                    return heard
            self._clock.sleep(POLL_S)
        raise HandBackError(
            f"{self._feed.topic} does not say that steering has ended",
            "its adapter must answer a power_w of null with steered false",
            "a second controller is steering it",
        )

    def _send(self, power_w: int | None) -> None:
        command = {"power_w": power_w, "expires_in_s": self._expires_in_s, "sender": self._sender}
        self._link.publish(self._command_topic, json.dumps(command))

    def _hear_command(self, payload: bytes) -> None:
        if self._sender.encode() not in payload:
            self._has_rival = True

    def _control(self, heard: Heard[BatteryMessage]) -> Control:
        if self._taken_s is None:
            return Control.FREE
        if self._has_rival:
            return Control.OVERWRITTEN
        has_had_time = heard.at_s - self._taken_s > BATTERY_PATIENCE_S
        return Control.LOST if has_had_time and not heard.message.steered else Control.HELD
