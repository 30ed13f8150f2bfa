"""The background service that publishes to an MQTT broker, and takes the pause switch from it."""

import json
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from controller.config.publishing import MqttSection
from controller.errors import RunError
from controller.service.background_services import Host
from controller.service.control import ControlRequest
from controller.status.discovery import Topics, announcements
from controller.status.views import View, public_view, published, unless_stale
from firmware_bridge.errors import DeviceError
from firmware_bridge.mqtt import MqttLink

POLL_S = 0.5
REPEAT_S = 10.0
SWITCH = {b"ON": ControlRequest.PAUSE, b"OFF": ControlRequest.RESUME}


@contextmanager
def publishing(host: Host) -> Iterator[None]:
    assert host.config.mqtt, "started only with an [mqtt] table"
    publisher, stopped = Publisher(host, host.config.mqtt), threading.Event()
    try:
        publisher.link.open()
    except DeviceError as error:
        raise RunError(_worded(error)) from None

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
            {topics.pause: self._hear_switch},
            client_id=f"loadveil-{topics.node_id}",
            will=(topics.availability, "offline"),
        )

    def poll(self) -> None:
        failure = self.link.failure
        self._host.warn("mqtt", _worded(failure) if failure else None)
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

    def _hear_switch(self, payload: bytes) -> None:
        if request := SWITCH.get(payload.strip().upper()):
            self._host.answer(request)


def _worded(error: DeviceError) -> str:
    return f"MQTT: {error} (check: {'; '.join(error.causes)})"
