"""The meters that send telegrams at their own pace."""

import binascii
import struct
from dataclasses import dataclass
from typing import Literal

from sim.plant.meters import MeterSample


def crc16_modbus(data: bytes, crc: int = 0xFFFF) -> int:
    """Started from 0, it is also P1's."""
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 if crc & 1 else crc >> 1
    return crc


@dataclass
class P1Meter:
    version_line: str | None
    """None before DSMR 4: then there is no CRC and no phase, and power comes in steps of 10 W."""
    period_s: float
    baud: int = 115200
    key: bytes | None = None
    mains_powered = True

    def telegram(self, sample: MeterSample) -> bytes:
        powers_w = {1: sample.power_w} if sample.valid else {}
        lines = ["/SIM5\\LOADVEIL-PLANT", ""]
        if self.version_line:
            lines.append(self.version_line)
            powers_w |= dict(zip((21, 41, 61), sample.phases_w, strict=True))
        digits = "06.3f" if self.version_line else "07.2f"
        for code, watts in powers_w.items():
            lines.append(f"1-0:{code}.7.0({max(0.0, watts) / 1000:{digits}}*kW)")
            lines.append(f"1-0:{code + 1}.7.0({max(0.0, -watts) / 1000:{digits}}*kW)")
        body = "\r\n".join([*lines, "!"]).encode()
        text = body + (b"%04X\r\n" % crc16_modbus(body, 0) if self.version_line else b"\r\n")
        return _encrypted(text, self.key, sample.number) if self.key else text


def _encrypted(text: bytes, key: bytes, counter: int) -> bytes:
    """As Luxembourg's P1 specification says: AES-GCM with a 12-byte tag, under a public authentication key."""
    from Crypto.Cipher import AES

    title, count, security = b"SIMplant", struct.pack(">I", counter), b"\x30"
    cipher = AES.new(key, AES.MODE_GCM, nonce=title + count, mac_len=12)
    cipher.update(security + bytes.fromhex("00112233445566778899AABBCCDDEEFF"))
    content = security + count + b"".join(cipher.encrypt_and_digest(text))
    return b"\xdb\x08" + title + b"\x82" + struct.pack(">H", len(content)) + content


@dataclass
class HanMeter:
    """The long list comes every 10 s. Between them, all but Kamstrup send a short one with import alone."""

    maker: Literal["aidon", "kaifa", "kamstrup"]
    key: bytes | None = None
    baud: int = 2400
    mains_powered = True
    TIME = bytes.fromhex("0c 07eb010401000000 ff 8000 00")

    @property
    def period_s(self) -> float:
        return {"aidon": 2.5, "kaifa": 2.0, "kamstrup": 10.0}[self.maker]

    def telegram(self, sample: MeterSample) -> bytes:
        powers_w = {1: max(sample.power_w, 0), 2: max(-sample.power_w, 0), 3: 0, 4: 0} if sample.valid else {3: 0.0}
        if sample.number * self.period_s % 10 and sample.valid:
            powers_w = {1: powers_w[1]}
        message = b"\x0f\x40\x00\x00\x00" + self._time_and_list(powers_w)
        information = b"\xe6\xe7\x00" + (_encrypted(message, self.key, sample.number) if self.key else message)
        header = struct.pack(">H", 0xA000 + 9 + len(information)) + b"\x2b\x21\x13"
        frame = header + _crc16_x25(header) + information
        return b"\x7e" + frame + _crc16_x25(frame) + b"\x7e"

    def _time_and_list(self, powers_w: dict[int, float]) -> bytes:
        def items(kind: int, *members: bytes) -> bytes:
            return bytes([kind, len(members)]) + b"".join(members)

        def name(channel: int, code: int) -> bytes:
            return bytes([9, 6, 1, channel, code, 7, 0, 255])

        numbers = {code: b"\x06" + struct.pack(">I", round(watts)) for code, watts in powers_w.items()}
        if self.maker == "aidon":
            in_watts = items(2, b"\x0f\x00", b"\x16\x1b")
            return b"\x00" + items(1, *(items(2, name(0, code), number, in_watts) for code, number in numbers.items()))
        if self.maker == "kamstrup":
            pairs = [part for code, number in numbers.items() for part in (name(1, code), number)]
            return self.TIME + items(2, b"\x0a\x0eKamstrup_V0001", *pairs)
        is_short = numbers.keys() == {1}
        texts, currents_and_volts = [b"\x09\x07KFM_001"] * 3, [b"\x06" + bytes(4)] * 6
        members = numbers.values() if is_short else (*texts, *numbers.values(), *currents_and_volts)
        return b"\x09" + self.TIME + items(2, *members)


@dataclass
class SmlMeter:
    period_s: float = 1.0
    baud: int = 9600
    key = None
    mains_powered = True
    ESCAPE = b"\x1b\x1b\x1b\x1b"
    ABSENT = b"\x01"

    def telegram(self, sample: MeterSample) -> bytes:
        powers_w = zip((16, 36, 56, 76), (sample.power_w, *sample.phases_w), strict=True) if sample.valid else ()
        readings = [self._reading(code, watts) for code, watts in powers_w]
        get_list_response = _list(self.ABSENT, b"\x04SIM", *[self.ABSENT] * 2, _list(*readings), *[self.ABSENT] * 2)
        transaction = b"\x05" + struct.pack(">I", sample.number)
        message = b"\x76" + transaction + b"\x62\x00\x62\x00" + _list(b"\x63\x07\x01", get_list_response)
        message += b"\x63" + _crc16_x25(message) + b"\x00"
        padding = -len(message) % 4
        frame = self.ESCAPE + b"\x01" * 4 + message + bytes(padding) + self.ESCAPE + bytes([0x1A, padding])
        return frame + _crc16_x25(frame)

    def _reading(self, code: int, watts: float) -> bytes:
        name, in_watts, in_tenths = bytes([7, 1, 0, code, 7, 0, 255]), b"\x62\x1b", b"\x52\xff"
        value = b"\x55" + struct.pack(">i", round(watts * 10))
        return _list(name, self.ABSENT, self.ABSENT, in_watts, in_tenths, value, self.ABSENT)


def _list(*items: bytes) -> bytes:
    return bytes([0x70 + len(items)]) + b"".join(items)


MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _crc16_x25(data: bytes) -> bytes:
    """X-25 is the standard library's CRC with every byte mirrored."""
    return (binascii.crc_hqx(data.translate(MIRRORED), 0xFFFF) ^ 0xFFFF).to_bytes(2).translate(MIRRORED)


TelegramMeter = P1Meter | SmlMeter | HanMeter
