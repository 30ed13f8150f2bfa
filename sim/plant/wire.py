"""What the devices send and receive on one connection, as bytes, with the faults of the wire. No I/O."""

import math
import struct
from collections import deque
from dataclasses import dataclass

from sim.plant.device import ILLEGAL_ADDRESS, ModbusDevice
from sim.plant.faults import Fault, Side
from sim.plant.plant import Plant
from sim.plant.telegram_meters import TelegramMeter, crc16_modbus
from sim.plant.web import NOT_FOUND, WebDevice, WebRequest, next_request, response_bytes

MBAP = struct.Struct(">HHHB")
MAX_REQUEST_BYTES = 260
NO_SUCH_UNIT = 11


@dataclass(frozen=True)
class Bus:
    """A socket or a serial line, and the devices behind it."""

    plant: Plant
    sides: tuple[Side, ...]
    is_rtu: bool

    @property
    def is_stream(self) -> bool:
        return "meter" in self.sides and isinstance(self.plant.meter, TelegramMeter)

    @property
    def is_web(self) -> bool:
        return isinstance(self.plant.device(self.sides[0]), WebDevice)

    def url(self, side: Side, bare_url: str) -> str:
        """`bare_url`, with the login or the key that this device wants."""
        device = self.plant.device(side)
        if isinstance(device, WebDevice):
            return f"http://{device.login and f'{device.login}@'}{bare_url.partition('://')[2]}"
        if isinstance(device, TelegramMeter) and device.key:
            return f"{bare_url}{'&' if '?' in bare_url else '?'}key={device.key.hex()}"
        return bare_url

    @property
    def baud(self) -> int:
        return self.plant.device(self.sides[0]).baud

    def is_plugged_in(self) -> bool:
        self.plant.advance()
        return not any(Fault.UNPLUGGED in self.plant.faults(side) for side in self.sides)


class Wire:
    def __init__(self, bus: Bus) -> None:
        self._plant = plant = bus.plant
        self._bus = bus
        self._devices: dict[Side, ModbusDevice] = {
            side: device for side in bus.sides if isinstance(device := plant.device(side), ModbusDevice)
        }
        self._received = b""
        self._outbox: deque[tuple[float, bytes]] = deque()
        self._last_sample = plant.sample

    @property
    def next_due_s(self) -> float:
        """How long until a delayed frame is due."""
        return self._outbox[0][0] - self._plant.now_s if self._outbox else math.inf

    def receive(self, data: bytes) -> None:
        self._plant.advance()
        if self._bus.is_stream:
            return
        self._received += data
        if self._bus.is_web:
            web_request, self._received = next_request(self._received)
            if web_request:
                self._serve_web(web_request)
            return
        while request := self._next_rtu_request() if self._bus.is_rtu else self._next_tcp_request():
            self._serve(*request)

    def speak(self) -> bytes:
        """The bytes that are due by now."""
        plant = self._plant
        plant.advance()
        if self._bus.is_stream and isinstance(plant.meter, TelegramMeter) and plant.sample is not self._last_sample:
            unread = [each for each in plant.recent_samples if self._last_sample.number < each.number]
            self._last_sample = plant.sample
            if plant.is_alive("meter"):
                for sample in unread or [plant.sample]:
                    self._send("meter", plant.meter.telegram(sample))
        spoken = b""
        while self.next_due_s <= 1e-6:
            spoken += self._outbox.popleft()[1]
        return spoken

    def _next_tcp_request(self) -> tuple[int, int, bytes] | None:
        if len(self._received) < MBAP.size:
            return None
        transaction, protocol, length, unit = MBAP.unpack_from(self._received)
        if protocol != 0 or not 2 <= length <= MAX_REQUEST_BYTES:
            self._received = b""
        if len(self._received) < 6 + length:
            return None
        request, self._received = self._received[MBAP.size : 6 + length], self._received[6 + length :]
        return transaction, unit, request

    def _next_rtu_request(self) -> tuple[int, int, bytes] | None:
        received = self._received
        size = 9 + received[6] if len(received) > 6 and received[1] == 16 else 8
        if len(received) < size:
            return None
        if crc16_modbus(received[:size]):
            self._received = b""
            return None
        self._received = received[size:]
        return 0, received[0], received[1 : size - 2]

    def _serve(self, transaction: int, unit: int, request: bytes) -> None:
        sides = [side for side, device in self._devices.items() if device.unit_id == unit]
        if not sides and not self._bus.is_rtu:
            side = self._bus.sides[0]
            if self._plant.is_alive(side):
                self._send(side, self._frame(side, transaction, unit, bytes([request[0] | 0x80, NO_SUCH_UNIT])))
        for side in sides:
            if not self._plant.is_alive(side):
                continue
            self._plant.update_registers(side)
            reply = self._devices[side].answer(request)
            # A Victron GX serves meter and battery under one unit id, so the other may know the address.
            if side == sides[-1] or reply != bytes([request[0] | 0x80, ILLEGAL_ADDRESS]):
                self._send(side, self._frame(side, transaction, unit, reply))
                return

    def _serve_web(self, request: WebRequest) -> None:
        """A battery may serve its grid meter too. It is asked first, since its reply then holds both."""
        plant = self._plant
        for side in reversed(self._bus.sides):
            if plant.is_alive(side) and isinstance(device := plant.device(side), WebDevice):
                plant.update_registers(side)
                response = device.respond(request, plant.sample)
                if response != NOT_FOUND or side == self._bus.sides[0]:
                    self._send(side, response_bytes(response))
                    return

    def _frame(self, side: Side, transaction: int, unit: int, reply: bytes) -> bytes:
        if self._bus.is_rtu:
            frame = bytes([unit]) + reply
            return frame + crc16_modbus(frame).to_bytes(2, "little")
        if Fault.WRONG_TRANSACTION_ID in self._plant.faults(side):
            transaction ^= 0x4000
        return MBAP.pack(transaction, 0, len(reply) + 1, unit) + reply

    def _send(self, side: Side, frame: bytes) -> None:
        faults, chance = self._plant.faults(side), self._plant.random
        if Fault.DROPPED_FRAMES in faults and chance.random() < faults[Fault.DROPPED_FRAMES]:
            return
        if Fault.CORRUPT_FRAMES in faults and chance.random() < faults[Fault.CORRUPT_FRAMES]:
            # TCP's own checksum guards the data, so there it is a converter that garbles the header.
            is_serial = (self._bus.is_rtu or self._bus.is_stream) and not self._bus.is_web
            index = chance.randrange(len(frame) if is_serial else MBAP.size)
            frame = frame[:index] + bytes([frame[index] ^ 0xA5]) + frame[index + 1 :]
        self._outbox.append((self._plant.now_s + faults.get(Fault.LATE_FRAMES, 0.0), frame))
