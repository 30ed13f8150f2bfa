"""The background service that publishes to an MQTT broker, with Home Assistant's entities and a pause switch."""

import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version

from controller.config.publishing import MqttSection
from controller.errors import RunError
from controller.service.background_services import Host
from controller.service.control import ControlRequest
from controller.service.status import Mode, Protection
from controller.status.views import View, public_view, published, unless_stale
from firmware_bridge.errors import DeviceError
from firmware_bridge.mqtt import MqttLink

POLL_S = 0.5
REPEAT_S = 10.0
SWITCH = {b"ON": ControlRequest.PAUSE, b"OFF": ControlRequest.RESUME}


@dataclass(frozen=True)
class Topics:
    base: str

    @property
    def state(self) -> str:
        return f"{self.base}/state"

    @property
    def availability(self) -> str:
        return f"{self.base}/availability"

    @property
    def pause(self) -> str:
        return f"{self.base}/pause/set"

    @property
    def node_id(self) -> str:
        return self.base.replace("/", "_")


@dataclass(frozen=True)
class Entity:
    component: str
    key: str
    name: str
    template: str
    options: dict[str, object]
    tells_of_load: bool = False


def _reading(key: str, name: str, device_class: str, unit: str) -> Entity:
    options = {"device_class": device_class, "unit_of_measurement": unit, "state_class": "measurement"}
    return Entity("sensor", key, name, f"value_json.{key}", {**options}, tells_of_load=True)


ENTITIES = (
    Entity("switch", "pause", "Pause", "'ON' if value_json.mode == 'paused' else 'OFF'", {"icon": "mdi:pause"}),
    Entity("sensor", "mode", "Mode", "value_json.mode", {"device_class": "enum", "options": list(Mode)}),
    Entity("binary_sensor", "problem", "Problem", "'OFF' if value_json.healthy else 'ON'", {"device_class": "problem"}),
    # Home Assistant refuses a state of over 255 characters.
    Entity("sensor", "fault", "Fault", "(value_json.fault_message or 'no fault')[:255]", {"icon": "mdi:alert-outline"}),
    Entity("sensor", "version", "Version", "value_json.version", {"entity_category": "diagnostic"}),
    Entity("sensor", "policy", "Policy", "value_json.policy", {"entity_category": "diagnostic"}),
    Entity(
        "sensor",
        "protection",
        "Protection",
        "value_json.protection",
        {"device_class": "enum", "options": list(Protection)},
        tells_of_load=True,
    ),
    Entity("sensor", "reason", "Reason", "value_json.reason[:255]", {}, tells_of_load=True),
    _reading("load_w", "Home load", "power", "W"),
    _reading("grid_w", "Grid power", "power", "W"),
    _reading("battery_w", "Battery power", "power", "W"),
    _reading("soc_percent", "Battery charge", "battery", "%"),
)


def announcements(section: MqttSection) -> Iterator[tuple[str, str]]:
    """Topics and payloads, to be retained. An empty one removes an entity that an earlier config opted in to."""
    topics = Topics(section.topic)
    device = {"identifiers": [topics.node_id], "name": "Loadveil", "sw_version": version("loadveil")}
    for entity in ENTITIES:
        described = {
            "name": entity.name,
            "unique_id": f"{topics.node_id}_{entity.key}",
            "state_topic": topics.state,
            "value_template": f"{{{{ {entity.template} }}}}",
            "availability_topic": topics.availability,
            "device": device,
            **entity.options,
        }
        if entity.component == "switch":
            described["command_topic"] = topics.pause
        is_wanted = section.publish_readings or not entity.tells_of_load
        topic = f"{section.discovery_prefix}/{entity.component}/{topics.node_id}/{entity.key}/config"
        yield topic, json.dumps(described) if is_wanted else ""


@contextmanager
def publishing(host: Host) -> Iterator[None]:
    assert host.config.mqtt, "started only with an [mqtt] table"
    publisher, stopped = Publisher(host, host.config.mqtt), threading.Event()
    try:
        publisher.link.open()
    except DeviceError as error:
        raise RunError(_error_text(error)) from None

    def keep_publishing() -> None:
        while not stopped.wait(POLL_S):
            publisher.poll()

    thread = threading.Thread(target=keep_publishing, name="mqtt", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        publisher.link.close()


class Publisher:
    """The state goes out on a fixed beat, and when its public part changes. So its timing tells nothing of the load."""

    def __init__(self, host: Host, section: MqttSection) -> None:
        self._host = host
        self._section = section
        self._topics = topics = Topics(section.topic)
        self._announcements = list(announcements(section))
        self._announced_session = 0
        self._sent: View | None = None
        self._sent_s = -math.inf
        # With a fixed id, a new connection ends a half-open one, whose will would else mark us offline later.
        self.link = MqttLink(
            section.broker(),
            {topics.pause: self._on_switch},
            client_id=f"loadveil-{topics.node_id}",
            will=(topics.availability, "offline"),
        )

    def poll(self) -> None:
        failure = self.link.failure
        self._host.warn("mqtt", _error_text(failure) if failure else None)
        if not self.link.is_connected:
            return
        if self._announced_session != self.link.sessions:  # A broker that restarts may have lost what it retained.
            self._announced_session, self._sent = self.link.sessions, None
            for topic, payload in (*self._announcements, (self._topics.availability, "online")):
                self.link.publish(topic, payload, retain=True)
        status, now_s = unless_stale(self._host.answer(), time.time()), time.monotonic()
        if public_view(status) != self._sent or now_s - self._sent_s >= REPEAT_S:
            self._sent, self._sent_s = public_view(status), now_s
            view = published(status, with_readings=self._section.publish_readings)
            self.link.publish(self._topics.state, json.dumps(view))

    def _on_switch(self, payload: bytes) -> None:
        if request := SWITCH.get(payload.strip().upper()):
            self._host.answer(request)


def _error_text(error: DeviceError) -> str:
    return f"MQTT: {error} (check: {'; '.join(error.causes)})"
