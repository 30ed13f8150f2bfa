"""DSMR P1 telegrams, versions 2.2 to 5 and the Belgian variant.

A telegram runs from a line that starts with `/` to one that starts with `!`. From version 4 a CRC follows the `!`.
"""

import re

from firmware_bridge.telegrams import Flaw, ReflectedCrc16, Telegram

MAX_TELEGRAM_BYTES = 16384
END = re.compile(rb"\n!([^\r\n]{0,8})\r?\n")
HEADER = re.compile(rb"/[A-Za-z]{3}[^\r\n()/]*\r?\n\r?\n")
VERSION_WITH_CRC = re.compile(rb"^(?:1-3:0\.2\.8|0-0:96\.1\.4)\(", re.MULTILINE)
POWER = re.compile(rb"^1-0:([246]?[12])\.7\.0(?:\*255)?\((-?\d{1,9}(?:\.\d{1,4})?)\*(k?W)\)\r?$", re.MULTILINE)
WATTS_PER = {b"W": 1.0, b"kW": 1000.0}
PHASE_IMPORTS = (21, 41, 61)

crc16_arc = ReflectedCrc16(0xA001)


class P1Parser:
    def __init__(self) -> None:
        self._pending = b""

    def feed(self, data: bytes) -> list[Telegram | Flaw]:
        stream, start = self._pending + data, 0
        telegrams = []
        for end in END.finditer(stream):
            if headers := list(HEADER.finditer(stream, start, end.start())):
                telegrams.append(_parse(stream[headers[-1].start() : end.start(1)], checksum=end[1]))
            start = end.end()
        self._pending = stream[start:][-MAX_TELEGRAM_BYTES:]
        return telegrams


def _parse(body: bytes, checksum: bytes) -> Telegram | Flaw:
    if (checksum or VERSION_WITH_CRC.search(body)) and not _is_intact(body, checksum):
        return Flaw.DAMAGED
    watts = {int(code): float(number) * WATTS_PER[unit] for code, number, unit in POWER.findall(body)}
    if 1 not in watts:
        return Flaw.NO_POWER
    # EasyMeter sends one signed figure, under a longer code. Elsewhere a missing export line would hide all export.
    if 2 not in watts and b"1-0:1.7.0*255(" not in body:
        return Flaw.UNSIGNED if checksum else Flaw.DAMAGED
    phases_w = tuple(watts[code] - watts.get(code + 1, 0.0) for code in PHASE_IMPORTS if code in watts)
    return Telegram(watts[1] - watts.get(2, 0.0), phases_w)


def _is_intact(body: bytes, checksum: bytes) -> bool:
    # Meters end lines with CR LF. Some network bridges and loggers drop the CR, but the CRC still covers it.
    as_sent = body if b"\r" in body else body.replace(b"\n", b"\r\n")
    return checksum.upper().rjust(4, b"0") == b"%04X" % crc16_arc(as_sent) and checksum != b""
