"""One connection to an MQTT broker, kept up on a thread of its own.

- Nothing here waits for the network, except `wait_for_broker` and, briefly, `close`.
- Nothing is queued while the broker is away, so no old command is delivered when it returns.
- A retained message is of unknown age, so it is never passed on.
"""

import socket
import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from firmware_bridge.address import BrokerAddress
from firmware_bridge.clock import Clock
from firmware_bridge.errors import LinkError

KEEPALIVE_S = 15
LONGEST_RETRY_S = 8
LAST_WILL_TIMEOUT_S = 1.0
MAX_PAYLOAD_BYTES = 16_384

Handler = Callable[[bytes], None]


class MqttLink:
    """`handlers` are called by topic, on the link's thread. `will` is a topic and what it retains once we are gone."""

    def __init__(
        self,
        address: BrokerAddress,
        handlers: Mapping[str, Handler],
        *,
        client_id: str = "",
        will: tuple[str, str] | None = None,
    ) -> None:
        self._address = address
        self._handlers = handlers
        self._will = will
        self._is_open = False
        self.sessions = 0
        """How often it has connected."""
        self.failure: LinkError | None = None
        """Why it is not connected. None also while the first attempt is under way."""
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._on_answer(reason)
        client.on_connect_fail = lambda *_: self._on_failure(sys.exception())
        client.on_disconnect = lambda *_: self._on_failure(None)
        client.on_message = lambda _client, _data, message: self._on_message(message)
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.username_pw_set(address.username, address.password)
        if will:
            client.will_set(*will, retain=True)

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def open(self) -> None:
        """Start connecting, unless that has been done."""
        if self._is_open:
            return
        if self._address.scheme == "mqtts":
            try:
                self._client.tls_set_context(ssl.create_default_context(cafile=self._address.ca_file))
            except OSError:
                raise LinkError(
                    f"cannot read certificates from {self._address.ca_file}",
                    "wrong path, or the service's user may not read it",
                    "it is not in PEM form",
                ) from None
        self._is_open = True
        self._client.connect_async(self._address.host, self._address.port, KEEPALIVE_S)
        self._client.loop_start()

    def wait_for_broker(self, clock: Clock) -> None:
        """Connect, or raise the reason why not."""
        self.open()
        deadline_s = clock.monotonic() + KEEPALIVE_S
        while not self.is_connected:
            if self.failure or clock.monotonic() > deadline_s:
                raise self.failure or LinkError(f"no answer from {self._address}", "wrong port: that is no broker")
            clock.sleep(0.05)

    def publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        if self.is_connected:
            self._client.publish(topic, payload, retain=retain)

    def close(self) -> None:
        self._is_open = False
        if self._will and self.is_connected:
            with suppress(RuntimeError):  # The connection broke just now, so the broker sends the will itself.
                self._client.publish(*self._will, qos=1, retain=True).wait_for_publish(LAST_WILL_TIMEOUT_S)
        self._client.disconnect()

    def _on_answer(self, reason: ReasonCode) -> None:
        if not self._is_open:
            self._client.disconnect()
        elif reason.is_failure:
            self.failure = LinkError(
                f"the broker at {self._address} refuses us: {reason}", "wrong username or password"
            )
        else:
            for topic in self._handlers:
                self._client.subscribe(topic)
            self.failure = None
            self.sessions += 1

    def _on_failure(self, error: BaseException | None) -> None:
        """`error` is None if a connection was made and then ended."""
        other_scheme = f"this port needs {'mqtt' if self._address.scheme == 'mqtts' else 'mqtts'}:// in the URL"
        match error:
            case None:
                cause = "it is restarting, or another client took our id" if self.sessions else other_scheme
                lost = LinkError(f"the broker at {self._address} hung up", cause)
                self.failure = self.failure or lost
                return
            case ssl.SSLCertVerificationError():
                causes = ["give the certificate of the broker's own authority", "use the name on its certificate"]
            case ssl.SSLError() | ConnectionResetError():
                causes = [other_scheme]
            case ConnectionRefusedError():
                causes = ["wrong port", "the broker is not running, or listens on loopback only"]
            case socket.gaierror():
                causes = ["the host name is misspelt or unknown on this network"]
            case _:
                causes = ["wrong IP address", "the broker is off or on another network"]
        detail = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
        self.failure = LinkError(f"cannot connect to the broker at {self._address}: {detail}", *causes)

    def _on_message(self, message: MQTTMessage) -> None:
        if not message.retain and message.topic in self._handlers:
            self._handlers[message.topic](bytes(message.payload[:MAX_PAYLOAD_BYTES]))
