"""Where a device is: on the network, on a serial line, or behind a topic on an MQTT broker.

A URL may hold a login or a key. Neither is part of an address's text or its repr, so those may be logged.
"""

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode, urlsplit

from firmware_bridge.errors import SetupError

USUAL_PORTS = {"tcp": 502, "mqtt": 1883, "mqtts": 8883, "http": 80, "https": 443}
BROKER_SCHEMES = ("mqtt", "mqtts")
WEB_SCHEMES = ("http", "https")
BROKER_OPTIONS = ("ca", "field", "export_field", "export_topic", "scale")
WEB_OPTIONS = ("ca", "fingerprint", "field", "export_field", "scale")
LINE_OPTIONS = {
    "baud": ("300", "600", "1200", "2400", "4800", "9600", "19200", "38400", "57600", "115200", "230400"),
    "bits": ("7", "8"),
    "parity": ("N", "E", "O"),
    "stop": ("1", "2"),
}
ESCAPES = "in a login, write / ? # [ ] as %2F %3F %23 %5B %5D; anywhere else, write @ as %40"
EXAMPLES = (
    "tcp://192.168.1.20:502, rtu-tcp://192.168.1.20:8899, http://192.168.1.20, rtu:///dev/ttyUSB0?baud=9600 "
    "or serial:///dev/ttyUSB0"
)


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
class Selection:
    """Where the power is in a meter's JSON, if the URL says so."""

    field: str | None = None
    """A path, such as `ENERGY.Power`."""
    export_field: str | None = None
    export_topic: str | None = None
    """With either of these, export is a figure of its own, and is subtracted."""
    scale: float = 1.0
    """Watts of import for each unit."""


@dataclass(frozen=True)
class NetworkAddress:
    scheme: str
    host: str
    port: int
    key: bytes | None = field(default=None, repr=False, kw_only=True)
    """Decrypts a meter's telegrams."""

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class BrokerAddress(NetworkAddress):
    topic: str = ""
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    """The certificates to trust, in place of the system's."""
    selection: Selection = Selection()


@dataclass(frozen=True)
class WebAddress(NetworkAddress):
    target: str = field(default="", repr=False)
    """The path and the query, for a profile that names none."""
    username: str | None = field(default=None, repr=False)
    """Without a password, this is a token."""
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    fingerprint: str | None = None
    """The SHA-256 of the one certificate to trust."""
    selection: Selection = Selection()
    trusts_any_certificate: bool = False


@dataclass(frozen=True)
class SerialAddress:
    scheme: str
    path: str
    line: Line
    key: bytes | None = field(default=None, repr=False)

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
        if parts.scheme in WEB_SCHEMES:
            return _web_address(parts)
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
    """Fit to be shown, even if the URL is malformed: no login, and no option's value but a serial line's."""
    place = re.sub(r"^([\w-]+:/+)?.*@", r"\1", url, flags=re.DOTALL)
    return re.sub(rf"([?&](?!(?:{'|'.join(LINE_OPTIONS)})=)[^?&=]*=)[^?&]*", r"\1...", place)


def with_login_of(url: str, former_url: str) -> str:
    """`url`, for a device that has moved. If it has no login, the former one still holds."""
    parts, former = urlsplit(url.strip()), urlsplit(former_url.strip())
    login, at, _ = former.netloc.rpartition("@")
    if "@" in parts.netloc or parts.scheme not in (*WEB_SCHEMES, *BROKER_SCHEMES):
        return url
    return parts._replace(netloc=login + at + parts.netloc).geturl()


def _host_and_port(parts: SplitResult) -> tuple[str, int]:
    if not parts.hostname or " " in parts.hostname:
        raise ValueError(f"name a host, as in {parts.scheme}://192.168.1.20:{USUAL_PORTS.get(parts.scheme, 8899)}")
    if not (port := USUAL_PORTS.get(parts.scheme) if parts.port is None else parts.port):
        raise ValueError("give a port from 1 to 65535")
    parts.hostname.encode("idna")  # What the resolver would refuse, such as "192.168..1", is refused here.
    return parts.hostname, port


def _options(parts: SplitResult, known: Iterable[str]) -> dict[str, str]:
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"{unknown[0]!r} is not one of the options {', '.join(known)}")
    return options


def _hex_option(options: dict[str, str], name: str, digits: int) -> str | None:
    if name not in options:
        return None
    text = re.sub(r"[:\s-]", "", options[name])
    if not re.fullmatch(f"[0-9A-Fa-f]{{{digits}}}", text):
        raise ValueError(f"{name} must be {digits} hexadecimal digits")
    return text


def _key(options: dict[str, str]) -> bytes | None:
    text = _hex_option(options, "key", 32)
    return bytes.fromhex(text) if text else None


def _ca_file(parts: SplitResult, options: dict[str, str]) -> str | None:
    if "ca" in options and not (parts.scheme.endswith("s") and options["ca"].startswith("/")):
        raise ValueError(f"ca is the full path of a certificate file, and needs {parts.scheme.rstrip('s')}s://")
    return options.get("ca")


def _login(parts: SplitResult) -> tuple[str | None, str | None]:
    return parts.username and unquote(parts.username), parts.password and unquote(parts.password)


def _selection(options: dict[str, str]) -> Selection:
    try:
        scale = float(options.get("scale", 1))
    except ValueError:
        scale = 0.0
    if not (scale and math.isfinite(scale)):
        raise ValueError("scale must be a number other than 0, such as 1000 for kilowatts or -1 if + is export")
    export_topic = options.get("export_topic") or None
    return Selection(
        options.get("field") or None, options.get("export_field") or None, export_topic and _topic(export_topic), scale
    )


def _topic(topic: str) -> str:
    if re.search(r"[+#]", topic) or topic.endswith("/") or not topic.isprintable():
        raise ValueError("name one topic, with no wildcard and no / at its end")
    return topic


def _network_address(parts: SplitResult) -> NetworkAddress:
    host, port = _host_and_port(parts)
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if parts.path.strip("/") or options.keys() - {"key"} or parts.fragment or parts.username:
        raise ValueError("give only the host and the port, and for an encrypted meter its key")
    return NetworkAddress(parts.scheme, host, port, key=_key(options))


def _broker_address(parts: SplitResult) -> BrokerAddress:
    topic = _topic(unquote(parts.path.removeprefix("/")) + "#" * bool(parts.fragment))
    options = _options(parts, BROKER_OPTIONS)
    return BrokerAddress(
        parts.scheme, *_host_and_port(parts), topic, *_login(parts), _ca_file(parts, options), _selection(options)
    )


def _web_address(parts: SplitResult) -> WebAddress:
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    query = urlencode({name: value for name, value in options.items() if name not in WEB_OPTIONS}, quote_via=quote)
    target = quote(parts.path or "/", safe="/%:") + "?" * bool(query) + query
    fingerprint, login = _hex_option(options, "fingerprint", 64), _login(parts)
    if fingerprint and parts.scheme != "https":
        raise ValueError("fingerprint needs https://")
    if not all(part.isprintable() for part in login if part):
        raise ValueError("the login holds a character that cannot be sent")
    ca_file, selection = _ca_file(parts, options), _selection(options)
    return WebAddress(parts.scheme, *_host_and_port(parts), target, *login, ca_file, fingerprint, selection)


def _serial_address(parts: SplitResult, default: Line) -> SerialAddress:
    path = unquote(parts.path)
    if parts.netloc or not path.startswith("/") or not path.isprintable():
        raise ValueError(f"a port's path follows three slashes, as in {parts.scheme}:///dev/ttyUSB0")
    options = {name: value.upper() for name, value in _options(parts, (*LINE_OPTIONS, "key")).items()}
    for name, choices in LINE_OPTIONS.items():
        if name in options and options[name] not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}")
    line = Line(
        baud=int(options.get("baud", default.baud)),
        bits=int(options.get("bits", default.bits)),
        parity=options.get("parity", default.parity),
        stop=int(options.get("stop", default.stop)),
    )
    return SerialAddress(parts.scheme, path, line, _key(options))
