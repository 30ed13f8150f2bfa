"""Where a device is: on the network, on a serial line, or behind a topic on an MQTT broker."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from firmware_bridge.errors import SetupError

USUAL_PORTS = {"tcp": 502, "mqtt": 1883, "mqtts": 8883}
BROKER_SCHEMES = ("mqtt", "mqtts")
BROKER_OPTIONS = ("ca", "field")
LINE_OPTIONS = {
    "baud": ("300", "600", "1200", "2400", "4800", "9600", "19200", "38400", "57600", "115200", "230400"),
    "bits": ("7", "8"),
    "parity": ("N", "E", "O"),
    "stop": ("1", "2"),
}
ESCAPES = "in a login, write / ? # [ ] as %2F %3F %23 %5B %5D; anywhere else, write @ as %40"
EXAMPLES = "tcp://192.168.1.20:502, rtu-tcp://192.168.1.20:8899, rtu:///dev/ttyUSB0?baud=9600 or serial:///dev/ttyUSB0"


@dataclass(frozen=True)
class Line:
    """The settings of a serial line."""

    baud: int = 9600
    bits: int = 8
    parity: str = "N"
    stop: int = 1

    def __str__(self) -> str:
        return f"{self.baud} {self.bits}{self.parity}{self.stop}"


@dataclass(frozen=True)
class NetworkAddress:
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class BrokerAddress(NetworkAddress):
    topic: str = ""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    """The certificates to trust, in place of the system's."""
    json_field: str | None = None
    """Where the power is in a meter's JSON, such as `ENERGY.Power`."""


@dataclass(frozen=True)
class SerialAddress:
    scheme: str
    path: str
    line: Line

    def __str__(self) -> str:
        return self.path


Address = NetworkAddress | SerialAddress
DEFAULT_LINE = Line()


def parse_address(url: str, line: Line = DEFAULT_LINE) -> Address:
    """Parse a device's URL. `line` supplies the serial settings that the URL leaves out."""
    try:
        if re.search(r"//.*[/?#\[\]].*@", url):  # urllib would quote a piece of such a password in its complaint.
            raise ValueError(ESCAPES)
        parts = urlsplit(url.strip())
        if parts.scheme in ("tcp", "rtu-tcp"):
            return _network_address(parts)
        if parts.scheme in BROKER_SCHEMES:
            return _broker_address(parts)
        if parts.scheme in ("rtu", "serial"):
            return _serial_address(parts, line)
        raise ValueError(f"write it like {EXAMPLES}")
    except ValueError as error:
        raise SetupError(f"{without_login(url)!r} is not a device address: {error}") from None


def bus_of(address: Address) -> str:
    """The same for devices that share a port or a connection."""
    return os.path.realpath(address.path) if isinstance(address, SerialAddress) else str(address)


def check_sharing(address: Address, other: Address) -> None:
    """Devices on one bus must speak in one manner."""
    ours, theirs = (
        str(each.line) if isinstance(each, SerialAddress) else f"{each.scheme}://" for each in (address, other)
    )
    if bus_of(address) == bus_of(other) and ours != theirs:
        raise SetupError(f"two devices share {address}, so they cannot use both {theirs} and {ours}")


def without_login(url: str) -> str:
    """Fit to be shown, even if the URL is malformed."""
    return re.sub(r"^([\w-]+:/+)?.*@", r"\1", url, flags=re.DOTALL)


def _host_and_port(parts: SplitResult) -> tuple[str, int]:
    if not parts.hostname or " " in parts.hostname:
        raise ValueError(f"name a host, as in {parts.scheme}://192.168.1.20:{USUAL_PORTS.get(parts.scheme, 8899)}")
    if not (port := USUAL_PORTS.get(parts.scheme) if parts.port is None else parts.port):
        raise ValueError("give a port from 1 to 65535")
    parts.hostname.encode("idna")  # What the resolver would refuse, such as "192.168..1", is refused here.
    return parts.hostname, port


def _network_address(parts: SplitResult) -> NetworkAddress:
    host, port = _host_and_port(parts)
    if parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise ValueError("give only the host and the port")
    return NetworkAddress(parts.scheme, host, port)


def _broker_address(parts: SplitResult) -> BrokerAddress:
    topic, options = unquote(parts.path.removeprefix("/")), dict(parse_qsl(parts.query, keep_blank_values=True))
    if parts.fragment or re.search(r"[+#]", topic) or topic.endswith("/") or not topic.isprintable():
        raise ValueError("name one topic, with no wildcard and no / at its end")
    if unknown := [name for name in options if name not in BROKER_OPTIONS]:
        raise ValueError(f"{unknown[0]!r} is not one of the options {', '.join(BROKER_OPTIONS)}")
    if "ca" in options and (parts.scheme != "mqtts" or not options["ca"].startswith("/")):
        raise ValueError("ca is the full path of a certificate file, and needs mqtts://")
    username, password = (part and unquote(part) for part in (parts.username, parts.password))
    return BrokerAddress(
        parts.scheme, *_host_and_port(parts), topic, username, password, options.get("ca"), options.get("field")
    )


def _serial_address(parts: SplitResult, default: Line) -> SerialAddress:
    path = unquote(parts.path)
    if parts.netloc or not path.startswith("/") or not path.isprintable():
        raise ValueError(f"a port's path follows three slashes, as in {parts.scheme}:///dev/ttyUSB0")
    options = {name: value.upper() for name, value in parse_qsl(parts.query, keep_blank_values=True)}
    for name, value in options.items():
        if name not in LINE_OPTIONS:
            raise ValueError(f"{name!r} is not one of the options {', '.join(LINE_OPTIONS)}")
        if value not in LINE_OPTIONS[name]:
            raise ValueError(f"{name} must be one of {', '.join(LINE_OPTIONS[name])}")
    line = Line(
        baud=int(options.get("baud", default.baud)),
        bits=int(options.get("bits", default.bits)),
        parity=options.get("parity", default.parity),
        stop=int(options.get("stop", default.stop)),
    )
    return SerialAddress(parts.scheme, path, line)
