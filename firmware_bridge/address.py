"""Where a device is: `tcp://host:502`, `rtu-tcp://host:8899`, `rtu:///dev/...?baud=9600` or `serial:///dev/...`."""

from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from firmware_bridge.errors import SetupError

MODBUS_TCP_PORT = 502
LINE_OPTIONS = {
    "baud": ("300", "600", "1200", "2400", "4800", "9600", "19200", "38400", "57600", "115200", "230400"),
    "bits": ("7", "8"),
    "parity": ("N", "E", "O"),
    "stop": ("1", "2"),
}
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
        parts = urlsplit(url.strip())
        if parts.scheme in ("tcp", "rtu-tcp"):
            return _network_address(parts)
        if parts.scheme in ("rtu", "serial"):
            return _serial_address(parts, line)
        raise ValueError(f"write it like {EXAMPLES}")
    except ValueError as error:
        raise SetupError(f"{url!r} is not a device address: {error}") from None


def _network_address(parts: SplitResult) -> NetworkAddress:
    if not parts.hostname or " " in parts.hostname:
        raise ValueError(f"name a host, as in {parts.scheme}://192.168.1.20:502")
    if parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise ValueError("give only the host and the port")
    if parts.port == 0 or (parts.port is None and parts.scheme == "rtu-tcp"):
        raise ValueError("give a port from 1 to 65535")
    parts.hostname.encode("idna")  # What the resolver would refuse, such as "192.168..1", is refused here.
    return NetworkAddress(parts.scheme, parts.hostname, parts.port or MODBUS_TCP_PORT)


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
