"""The meters that send telegrams at their own pace."""

import binascii
import struct
from dataclasses import dataclass

from sim.plant.meters import Sample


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
    mains_powered = True

    def telegram(self, sample: Sample) -> bytes:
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
        return body + (b"%04X\r\n" % crc16_modbus(body, 0) if self.version_line else b"\r\n")


class SmlMeter:
    period_s = 1.0
    baud = 9600
    mains_powered = True
    ESCAPE = b"\x1b\x1b\x1b\x1b"
    ABSENT = b"\x01"

    def telegram(self, sample: Sample) -> bytes:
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
