"""The drivers' ports to a plant that shares their clock.

Waiting for a reply sleeps on that clock, so on a simulated one a timeout costs no real time and every run is the same.
"""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from firmware_bridge.address import Address, SerialAddress, parse_address
from firmware_bridge.bridge import open_port
from firmware_bridge.errors import LinkError
from firmware_bridge.http import Reply, Request
from firmware_bridge.ports import Channel, Port, PortOpener, connection_failure
from sim.plant.faults import SIDES, Side
from sim.plant.plant import Plant
from sim.plant.server import Endpoint, open_endpoint
from sim.plant.wire import Bus, Wire

Wiring = Literal["memory", "tcp", "rtu-tcp", "pty"]

KERNEL_TIMEOUT_S = 10.0
"""Real time allowed for bytes that are known to be on their way."""


class SimulatedClock:
    """It moves only when someone sleeps on it."""

    def __init__(self, start_unix_s: float = 0.0) -> None:
        self._elapsed_s = 0.0
        self._epoch_s = start_unix_s

    def monotonic(self) -> float:
        return self._elapsed_s

    def time(self) -> float:
        return self._epoch_s + self._elapsed_s

    def sleep(self, seconds: float, /) -> None:
        self._elapsed_s += max(seconds, 0.0)

    def step_wall(self, seconds: float) -> None:
        """Set the wall clock, as a time sync does. The monotonic clock is untouched."""
        self._epoch_s += seconds


@dataclass(frozen=True)
class Rig:
    meter_url: str
    battery_url: str
    open_port: PortOpener
    """Give it to `Bridge`. It reaches this plant and nothing else."""


@contextmanager
def connect(plant: Plant, wiring: Wiring = "memory", *, one_bus: bool = False) -> Iterator[Rig]:
    """Wire up a plant. "memory" is Modbus TCP without the socket, and HTTP is always served so.

    On `one_bus` the unit ids must differ, unless the meter is the inverter's own.
    """
    urls: dict[Side, str] = {}
    openers: dict[str, PortOpener] = {}
    with ExitStack() as stack:
        for sides in [SIDES] if one_bus else [(side,) for side in SIDES]:
            bus = Bus(plant, sides, is_rtu=wiring in ("rtu-tcp", "pty"))
            opener: PortOpener
            if bus.is_web:
                url, opener = f"http://{sides[0]}.invalid", partial(MemoryHttpPort, bus)
            elif wiring == "memory":
                url, opener = f"tcp://{sides[0]}.invalid", partial(MemoryPort, bus)
            else:
                endpoint = stack.enter_context(open_endpoint(bus, on_terminal=wiring == "pty"))
                url, opener = endpoint.url, partial(LockstepPort, endpoint)
            urls |= {side: bus.url(side, url) for side in sides}
            openers[str(parse_address(url))] = opener

        def open_port(address: Address) -> Channel[Any, Any]:
            if str(address) not in openers:
                raise connection_failure(address, _refused())
            return openers[str(address)](address)

        yield Rig(urls["meter"], urls["battery"], open_port)


def _refused() -> OSError:
    return ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")


def _wait_for_bytes(poll: Callable[[], bytes], bus: Bus, wire: Wire, timeout_s: float) -> bytes:
    if (data := poll()) or timeout_s <= 0:
        return data
    bus.plant.clock.sleep(min(wire.next_due_s, timeout_s))
    return poll()


class MemoryPort:
    def __init__(self, bus: Bus, address: Address) -> None:
        if not bus.is_plugged_in():
            raise connection_failure(address, _refused())
        self._bus = bus
        self._wire = Wire(bus)

    def send(self, data: bytes) -> None:
        self._wire.receive(data)

    def receive(self, timeout_s: float) -> bytes:
        if not self._bus.is_plugged_in():
            raise ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")
        return _wait_for_bytes(self._wire.speak, self._bus, self._wire, timeout_s)

    def close(self) -> None:
        pass


class MemoryHttpPort:
    def __init__(self, bus: Bus, address: Address) -> None:
        self._port = MemoryPort(bus, address)

    def send(self, request: Request) -> None:
        body = request.body or b""
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        head = f"{request.method} {request.target} HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
        self._port.send(head.encode() + body)

    def receive(self, timeout_s: float) -> Reply | None:
        if not (data := self._port.receive(timeout_s)):
            return None
        head, _, body = data.partition(b"\r\n\r\n")
        if not (status := re.match(rb"HTTP/1\.1 (\d+)", head)):
            raise LinkError("no valid HTTP reply")
        challenge = re.search(rb"WWW-Authenticate: ([^\r]*)", head)
        return Reply(int(status[1]), body, challenge[1].decode() if challenge else "")

    def close(self) -> None:
        pass


class LockstepPort:
    """A real socket or terminal, whose other end is served in turn, in the same thread."""

    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        self._endpoint = endpoint
        endpoint.serve()
        self._port: Port = open_port(address)
        self._peer = endpoint.newest_client(KERNEL_TIMEOUT_S)
        # Opening a serial port drops what was waiting in it.
        self._received_bytes = self._peer.sent_bytes if isinstance(address, SerialAddress) else 0

    def send(self, data: bytes) -> None:
        self._port.send(data)
        self._peer.serve(KERNEL_TIMEOUT_S)

    def receive(self, timeout_s: float) -> bytes:
        return _wait_for_bytes(self._poll, self._endpoint.bus, self._peer.wire, timeout_s)

    def close(self) -> None:
        self._port.close()

    def _poll(self) -> bytes:
        if self._endpoint.bus.is_plugged_in():
            self._peer.serve()
        else:
            self._endpoint.serve()
        if self._peer.is_open and self._received_bytes >= self._peer.sent_bytes:
            return b""
        data = self._port.receive(KERNEL_TIMEOUT_S)
        self._received_bytes += len(data)
        return data
