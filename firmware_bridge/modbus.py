"""One Modbus bus: TCP, RTU, or RTU over TCP.

pymodbus builds and parses the frames. The exchange is ours, because its clients hide why a port would not open, repeat
writes, and take a late RTU reply for the answer to the next request. The rules here:

- One request at a time, sent once.
- A reply must match its request's unit, function and size, and on TCP its transaction id.
- After any failure the port is closed, so an adapter can come back under its old name and TCP starts clean.
- RTU has no transaction ids, so after a failure the bus rests for another timeout, and whatever came is dropped.
"""

import logging
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from pymodbus.exceptions import ModbusException
from pymodbus.framer.base import FramerRTU, FramerSocket
from pymodbus.pdu import ModbusPdu, PDUexception
from pymodbus.pdu.data_message import (
    PDUreadHoldingRegisters,
    PDUreadInputRegisters,
    PDUwriteMultipleRegisters,
    PDUwriteSingleRegister,
)

from firmware_bridge.address import Address, SerialAddress
from firmware_bridge.clock import Clock
from firmware_bridge.errors import WRONG_PROFILE, AbsentError, DeviceError, LinkError, RefusedError
from firmware_bridge.ports import Port, PortOpener, broken_port

# pymodbus appends recent frames to its log lines, and frames hold readings.
logging.getLogger("pymodbus.logging").disabled = True

READS = {"holding": PDUreadHoldingRegisters, "input": PDUreadInputRegisters}
MAX_REPLY_BYTES = 1024
RTU_SILENT_BITS = 3.5 * 11
ILLEGAL_ADDRESS = 2
WRONG_UNIT = "wrong unit_id"
REFUSALS = {
    1: ("illegal function", WRONG_PROFILE, "control over Modbus is switched off on the device"),
    2: ("illegal address", WRONG_PROFILE, WRONG_UNIT),
    3: ("illegal value", "the configured power is beyond the device's range", WRONG_PROFILE),
    4: ("device failure", "the device has a fault, or does not allow this write"),
}
NOT_ANSWERED = {
    6: ("device busy", "another client is polling it"),
    10: ("no such service", WRONG_UNIT, "the device behind the gateway is off"),
    11: ("no such unit", WRONG_UNIT, "the device behind the gateway is off"),
}


@dataclass(frozen=True)
class Unit:
    """A device on the bus, and the pace that it needs."""

    id: int
    reply_timeout_s: float = 1.0
    request_gap_s: float = 0.0
    reconnect_gap_s: float = 0.0
    connect_wait_s: float = 0.0


class ModbusLink:
    def __init__(self, address: Address, clock: Clock, open_port: PortOpener) -> None:
        self.address = address
        self.clock = clock
        self._open_port = open_port
        self._is_rtu = address.scheme != "tcp"
        self._framer = (FramerRTU if self._is_rtu else FramerSocket)(False, None)
        self._frame_gap_s = RTU_SILENT_BITS / address.line.baud if isinstance(address, SerialAddress) else 0.0
        self._lock = threading.Lock()
        self._port: Port | None = None
        self._transaction_id = 0
        self._last_exchange_s = -math.inf
        self._rest_until_s = -math.inf

    def read(self, unit: Unit, table: str, address: int, count: int) -> Sequence[int]:
        return self._exchange(unit, READS[table](True, unit.id, address=address, count=count)).registers

    def write(self, unit: Unit, address: int, words: Sequence[int], function: int = 16) -> None:
        kind = PDUwriteSingleRegister if function == 6 and len(words) == 1 else PDUwriteMultipleRegisters
        self._exchange(unit, kind(True, unit.id, address=address, registers=list(words)))

    def close(self) -> None:
        if self._port:
            self._port.close()
            self._port = None

    def _exchange(self, unit: Unit, request: ModbusPdu) -> ModbusPdu:
        with self._lock:
            self._wait_for_turn(unit)
            if self._port is None:
                self._port = self._open_port(self.address)
                self.clock.sleep(unit.connect_wait_s)
            try:
                reply = self._ask(self._port, unit, request)
            except BaseException as error:  # Ctrl-C too: the hand-back that follows must not get this reply.
                self.close()
                rest_s = max(unit.reconnect_gap_s, unit.reply_timeout_s if self._is_rtu else 0.0)
                self._rest_until_s = self.clock.monotonic() + rest_s
                if isinstance(error, OSError):
                    raise broken_port(self.address, error) from None
                raise
            finally:
                self._last_exchange_s = self.clock.monotonic()
        if isinstance(reply, PDUexception):
            raise self._refusal(request, reply.exception_code)
        return reply

    def _wait_for_turn(self, unit: Unit) -> None:
        turn_s = max(self._rest_until_s, self._last_exchange_s + max(unit.request_gap_s, self._frame_gap_s))
        if (wait_s := turn_s - self.clock.monotonic()) > 0:
            self.clock.sleep(wait_s)

    def _ask(self, port: Port, unit: Unit, request: ModbusPdu) -> ModbusPdu:
        if self._is_rtu:
            port.receive(0)
        request.transaction_id = self._transaction_id = self._framer.next_transaction_id(self._transaction_id)
        port.send(self._framer.buildFrame(request))
        deadline_s = self.clock.monotonic() + unit.reply_timeout_s
        received, parsed, foreign_reply = b"", 0, None
        while len(received) < MAX_REPLY_BYTES and (left_s := deadline_s - self.clock.monotonic()) > 0:
            if not (chunk := port.receive(left_s)):
                break
            received += chunk
            while frame := self._next_frame(received[parsed:MAX_REPLY_BYTES]):
                size, reply = frame
                if _answers(reply, request):
                    return reply
                parsed, foreign_reply = parsed + size, reply
        raise self._no_answer(request, garbled=bool(received), foreign_reply=foreign_reply)

    def _next_frame(self, data: bytes) -> tuple[int, ModbusPdu] | None:
        if not self._is_rtu and len(data) == 9 and data[7] & 0x80:
            data = data[:5] + b"\x03" + data[6:]  # Marstek's exception frames declare one byte more than they have.
        try:
            size, reply = self._framer.handleFrame(data, 0, 0)
        except ModbusException:
            return None
        return (size, reply) if reply else None

    def _no_answer(self, request: ModbusPdu, *, garbled: bool, foreign_reply: ModbusPdu | None) -> LinkError:
        source = f"unit {request.dev_id} at {self.address}"
        other_framing = f"the converter needs {'tcp' if self._is_rtu else 'rtu-tcp'}:// in the URL"
        if isinstance(self.address, SerialAddress):
            causes = [f"wrong baud rate or parity (tried {self.address.line})", "A and B are swapped or loose"]
        else:
            causes = [other_framing]
        if foreign_reply and foreign_reply.transaction_id != request.transaction_id:
            return LinkError(f"{source} answered with another transaction id", other_framing, "a second client")
        if foreign_reply:
            return LinkError(f"{source} answered another request", "a second client on the bus", "a very late reply")
        if garbled:
            return LinkError(f"garbled answer from {source}", *causes, "two devices share the unit_id")
        return LinkError(f"no answer from {source}", WRONG_UNIT, *causes, "the device is off")

    def _refusal(self, request: ModbusPdu, code: int) -> DeviceError:
        meaning, *causes = REFUSALS.get(code) or NOT_ANSWERED.get(code) or ("unknown",)
        kind = LinkError if code in NOT_ANSWERED else AbsentError if code == ILLEGAL_ADDRESS else RefusedError
        source = f"unit {request.dev_id} at {self.address}"
        return kind(f"{source} refused register {request.address} with exception {code} ({meaning})", *causes)


def _answers(reply: ModbusPdu, request: ModbusPdu) -> bool:
    def header(pdu: ModbusPdu) -> tuple[int, int, int]:
        return pdu.transaction_id, pdu.dev_id, pdu.function_code & 0x7F

    if header(reply) != header(request):
        return False
    if reply.isError():
        return True
    is_write = bool(request.registers)
    return reply.count == request.count and (reply.address == request.address or not is_write)
