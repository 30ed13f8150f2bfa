"""The `[status]` and `[mqtt]` tables: who may see what the service is doing."""

import re
from dataclasses import replace
from ipaddress import ip_address
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from controller.config.values import Flag, Location, Section, Text, Whole, between
from firmware_bridge.address import BROKER_SCHEMES, BrokerAddress, NetworkAddress, parse_address

SHORTEST_PASSWORD = 10


class StatusSection(Section):
    enabled: Flag = True
    """Whether the service serves the page, `/metrics` and `/healthz`."""
    address: Text = "127.0.0.1"
    """The IP address to listen on. `0.0.0.0` opens the page to the network, and needs a password."""
    port: Annotated[Whole, between(1024, 65535)] = 8321
    """The TCP port to listen on."""
    hostnames: tuple[Text, ...] = ()
    """Names by which the page may be asked for, besides an IP address, `localhost` and the gateway's own name.
    They need a password."""
    password: Text | None = Field(default=None, validate_default=True, repr=False)
    """Asked for on every request, with any user name. At least 10 characters."""
    publish_readings: Flag = False
    """Whether `/metrics` also holds the load, and whatever it can be worked out from."""

    @property
    def url(self) -> str:
        return f"http://{NetworkAddress('http', self.address, self.port)}/"

    @field_validator("address")
    @classmethod
    def _is_an_ip_address(cls, address: str) -> str:
        try:
            return str(ip_address(address))
        except ValueError:
            raise ValueError('must be an IP address with no port, such as "127.0.0.1" or "0.0.0.0"') from None

    @field_validator("hostnames")
    @classmethod
    def _are_bare_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in names):
            raise ValueError('must be names with no scheme or port, such as ["loadveil.fritz.box"]')
        return names

    @field_validator("password")
    @classmethod
    def _guards_an_open_page(cls, password: str | None, info: ValidationInfo) -> str | None:
        is_open = info.data.get("hostnames") or not ip_address(info.data.get("address", "::1")).is_loopback
        if password is None and is_open:
            raise ValueError("is missing: the page shows the true load, so beyond loopback it needs a password")
        if password is not None and len(password) < SHORTEST_PASSWORD:
            raise ValueError(f"must have at least {SHORTEST_PASSWORD} characters")
        return password


class MqttSection(Section):
    url: Text
    """The broker: `mqtt://HOST:1883`, or `mqtts://HOST:8883` for TLS."""
    username: Text | None = None
    """The login at the broker."""
    password: Text | None = Field(None, repr=False)
    """Its password."""
    ca_file: Location | None = None
    """With `mqtts://`, the certificates to trust in place of the system's."""
    topic: Text = "loadveil"
    """What every topic starts with. Each gateway on one broker needs its own."""
    discovery_prefix: Text = "homeassistant"
    """Where Home Assistant looks for new devices."""
    publish_readings: Flag = False
    """Whether to publish the load too, and whatever it can be worked out from."""

    def broker(self) -> BrokerAddress:
        ca_file = str(self.ca_file) if self.ca_file else None
        return replace(
            _broker(self.url), topic=self.topic, username=self.username, password=self.password, ca_file=ca_file
        )

    @field_validator("url")
    @classmethod
    def _is_only_a_broker(cls, url: str) -> str:
        broker = _broker(url)
        if broker != BrokerAddress(broker.scheme, broker.host, broker.port):
            raise ValueError("give only the host and the port: username, password, ca_file and topic are keys")
        return url

    @field_validator("password")
    @classmethod
    def _has_a_user(cls, password: str, info: ValidationInfo) -> str:
        if info.data.get("username", "") is None:
            raise ValueError("needs a username beside it")
        return password

    @field_validator("ca_file")
    @classmethod
    def _is_for_tls(cls, path: object, info: ValidationInfo) -> object:
        if "url" in info.data and _broker(info.data["url"]).scheme != "mqtts":
            raise ValueError("is for TLS: start the url with mqtts://")
        return path

    @field_validator("topic", "discovery_prefix")
    @classmethod
    def _is_one_topic(cls, topic: str) -> str:
        if not re.fullmatch(r"[\w-]+(/[\w-]+)*", topic, re.ASCII):
            raise ValueError('must be letters, digits, - and _, with / between levels, such as "home/loadveil"')
        return topic


def _broker(url: str) -> BrokerAddress:
    if url.partition("://")[0] in BROKER_SCHEMES and isinstance(address := parse_address(url), BrokerAddress):
        return address
    raise ValueError("write it like mqtt://192.168.1.5:1883, or mqtts://broker.example:8883 for TLS")
