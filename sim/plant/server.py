"""Buses on loopback TCP and on pseudo-terminals."""

import os
import select
import socket
import tempfile
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sim.plant.wire import Bus, Wire

LOOPBACK = "127.0.0.1"
MAX_CLIENTS = 16


class Connection:
    """The device's end of a socket or a pseudo-terminal."""

    def __init__(self, descriptor: int, wire: Wire) -> None:
        os.set_blocking(descriptor, False)
        self.wire = wire
        self.sent_bytes = 0
        self.is_open = True
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def serve(self, wait_s: float = 0.0) -> None:
        """Take in what has come, and send what is due."""
        try:
            if self.is_open and select.select([self], [], [], wait_s)[0]:
                if not (data := os.read(self._descriptor, 4096)):
                    raise ConnectionResetError
                self.wire.receive(self._as_received(data))
            if self.is_open and (data := self.wire.speak()):
                with suppress(BlockingIOError):  # Nobody is reading, and a real line would lose the bytes too.
                    self.sent_bytes += os.write(self._descriptor, self._as_received(data))
        except OSError:
            self.close()

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            os.close(self._descriptor)

    def _as_received(self, data: bytes) -> bytes:
        return data


class TerminalConnection(Connection):
    def __init__(self, bus: Bus) -> None:
        # Holding the client's end open keeps the terminal alive between clients.
        ours, self._theirs = os.openpty()
        super().__init__(ours, Wire(bus))
        self.path = os.ttyname(self._theirs)
        self._speed = getattr(termios, f"B{bus.baud}")
        tty.setraw(self._theirs)
        attributes = termios.tcgetattr(self._theirs)
        attributes[tty.ISPEED] = attributes[tty.OSPEED] = self._speed
        termios.tcsetattr(self._theirs, termios.TCSANOW, attributes)

    def close(self) -> None:
        if self.is_open:
            os.close(self._theirs)
        super().close()

    def _as_received(self, data: bytes) -> bytes:
        """A pseudo-terminal ignores the baud rate, so the noise of a wrong one is made here."""
        is_right_speed = termios.tcgetattr(self._theirs)[tty.OSPEED] == self._speed
        return data if is_right_speed else bytes(byte | 0xE0 for byte in data)


class TcpEndpoint:
    def __init__(self, bus: Bus, port: int = 0) -> None:
        self.bus = bus
        self._listener = socket.create_server((LOOPBACK, port))
        self._connections: list[Connection] = []
        # A converter has one serial line, so a late RTU reply reaches whoever is connected by then.
        self._serial_side = Wire(bus) if bus.is_rtu and not (bus.is_stream or bus.is_web) else None
        self.url = f"{'rtu-tcp' if self._serial_side else 'tcp'}://{LOOPBACK}:{self._listener.getsockname()[1]}"

    def waitables(self) -> list[Connection | socket.socket]:
        return [self._listener, *self._connections]

    def newest_client(self, wait_s: float) -> Connection:
        """Accept a client that is known to be connecting."""
        self.serve(wait_s)
        return self._newest

    def serve(self, wait_s: float = 0.0) -> None:
        is_plugged_in = self.bus.is_plugged_in()
        for connection in self._connections:
            connection.serve()
        if select.select([self._listener], [], [], wait_s)[0]:
            client, _ = self._listener.accept()
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._newest = Connection(client.detach(), self._serial_side or Wire(self.bus))
            self._connections.append(self._newest)
        for connection in self._connections[:-MAX_CLIENTS] if is_plugged_in else self._connections:
            connection.close()
        self._connections = [connection for connection in self._connections if connection.is_open]

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._listener.close()


class TerminalEndpoint:
    """Like an adapter under /dev/serial/by-id, it keeps one name while the terminal behind it comes and goes."""

    def __init__(self, bus: Bus, link: Path) -> None:
        self.bus = bus
        self._link = link
        self._connection = self._plug_in()
        # A pseudo-terminal cannot do parity.
        self.url = f"{'serial' if bus.is_stream else 'rtu'}://{link}?baud={bus.baud}&bits=8&parity=N"

    def waitables(self) -> list[Connection | socket.socket]:
        return [self._connection] if self._connection.is_open else []

    def newest_client(self, wait_s: float) -> Connection:
        return self._connection

    def serve(self, wait_s: float = 0.0) -> None:
        if not self.bus.is_plugged_in():
            self.close()
        elif self._connection.is_open:
            self._connection.serve(wait_s)
        else:
            self._connection = self._plug_in()

    def close(self) -> None:
        self._link.unlink(missing_ok=True)
        self._connection.close()

    def _plug_in(self) -> TerminalConnection:
        connection = TerminalConnection(self.bus)
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(connection.path)
        return connection


Endpoint = TcpEndpoint | TerminalEndpoint


@contextmanager
def open_endpoint(bus: Bus, *, on_terminal: bool, port: int = 0) -> Iterator[Endpoint]:
    if on_terminal and not bus.is_web:
        with (
            tempfile.TemporaryDirectory(prefix="loadveil-plant-") as folder,
            closing(TerminalEndpoint(bus, Path(folder) / bus.sides[0])) as terminal,
        ):
            yield terminal
    else:
        with closing(TcpEndpoint(bus, port)) as listener:
            yield listener


class Served(Protocol):
    def waitables(self) -> list[Connection | socket.socket]: ...

    def serve(self) -> None: ...


def serve_all(endpoints: Sequence[Served], wait_s: float) -> None:
    """Wait, in real time, until a client speaks or `wait_s` is over. Then serve everyone."""
    select.select([each for endpoint in endpoints for each in endpoint.waitables()], [], [], wait_s)
    for endpoint in endpoints:
        endpoint.serve()
