"""The entities that Home Assistant is told of."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

from controller.config.publishing import MqttSection
from controller.service.status import Mode, Protection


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
