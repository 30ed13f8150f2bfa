"""Connections to devices, over TCP or a serial line, and why one would not open."""

import errno
import select
import socket
import termios
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import serial

from firmware_bridge.address import Address, NetworkAddress, SerialAddress, WebAddress
from firmware_bridge.errors import LinkError, PortError

CHUNK_BYTES = 65536
CONNECT_TIMEOUT_S = 2.0
IN_USE = "another program has the port open"
SERIAL_CAUSES = {
    errno.ENOENT: "wrong port, or the adapter is unplugged: look in /dev/serial/by-id/",
    errno.EACCES: "no permission: the user must be in the port's group, usually dialout",
    errno.EAGAIN: IN_USE,
    errno.EBUSY: IN_USE,
}

Sent = TypeVar("Sent", contravariant=True)
Received = TypeVar("Received", covariant=True)


class Channel(Protocol[Sent, Received]):
    """An open connection. `send` and `receive` raise OSError once it is broken."""

    def send(self, data: Sent, /) -> None: ...

    def receive(self, timeout_s: float) -> Received:
        """What has arrived, as soon as anything has; empty if nothing does in time."""

    def close(self) -> None: ...


Port = Channel[bytes, bytes]
PortOpener = Callable[[Address], Channel[Any, Any]]
"""Gives an `http.HttpPort` for a `WebAddress`, and a `Port` for any other."""


class TcpPort:
    def __init__(self, address: NetworkAddress) -> None:
        try:
            self._socket = socket.create_connection((address.host, address.port), CONNECT_TIMEOUT_S)
        except OSError as error:
            raise connection_failure(address, error) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout_s: float) -> bytes:
        if not select.select([self._socket], [], [], timeout_s)[0]:
            return b""
        if data := self._socket.recv(CHUNK_BYTES):
            return data
        raise ConnectionResetError(errno.ECONNRESET, "the device closed the connection")

    def close(self) -> None:
        self._socket.close()


class SerialPort:
    def __init__(self, address: SerialAddress) -> None:
        line = address.line
        try:
            self._serial = serial.Serial(
                address.path, line.baud, line.bits, line.parity, line.stop, timeout=0, write_timeout=1, exclusive=True
            )
        except (OSError, termios.error) as error:
            code = error.errno if isinstance(error, OSError) else None
            cause = SERIAL_CAUSES.get(code or 0, f"it is not a serial port, or it cannot do {line}")
            raise PortError(f"cannot open {address}", cause) from None

    def send(self, data: bytes) -> None:
        self._serial.write(data)

    def receive(self, timeout_s: float) -> bytes:
        return self._serial.read(CHUNK_BYTES) if select.select([self._serial], [], [], timeout_s)[0] else b""

    def close(self) -> None:
        self._serial.close()


def with_heartbeat(beat: Callable[[], object], opener: PortOpener) -> PortOpener:
    """Ports that call `beat` at each request. A slow device can take half a minute over a tick's few requests."""
    return lambda address: HeartbeatPort(opener(address), beat)


class HeartbeatPort:
    def __init__(self, port: Channel[Any, Any], beat: Callable[[], object]) -> None:
        self._port = port
        self._beat = beat

    def send(self, data: object) -> None:
        self._beat()
        self._port.send(data)

    def receive(self, timeout_s: float) -> object:
        return self._port.receive(timeout_s)

    def close(self) -> None:
        self._port.close()


def connection_failure(address: Address, error: OSError) -> LinkError:
    match error:
        case ConnectionRefusedError() if isinstance(address, WebAddress):
            causes = ["wrong port", "the local API is switched off on the device"]
        case ConnectionRefusedError():
            causes = ["wrong port", "Modbus TCP is switched off on the device", "another client has its one connection"]
        case socket.gaierror():
            causes = ["the host name is misspelt or unknown on this network"]
        case _:
            causes = ["wrong IP address", "the device is off or on another network"]
    return PortError(f"cannot connect to {address}: {error.strerror or error}", *causes)


def broken_port(address: Address, error: OSError) -> LinkError:
    if isinstance(address, SerialAddress):
        return LinkError(f"lost {address}", "the adapter was unplugged", IN_USE)
    return LinkError(
        f"lost {address}: {error.strerror or error}", "the device restarted", "another client took its one connection"
    )
