"""P1 telegrams: DSMR 2.2 to 5, their national variants, and the same text from German optical ports.

A telegram runs from a line that starts with `/` to one that starts with `!`. From version 4 a CRC follows the `!`.
Luxembourg and parts of Austria send each telegram inside an encrypted frame.
"""

import re

from firmware_bridge import dlms_cipher
from firmware_bridge.telegrams import EXPORT, IMPORT, NET, Defect, ReflectedCrc16, Telegram, net_power

MAX_TELEGRAM_BYTES = 16384
MAX_ENCRYPTED_BYTES = 4096
END = re.compile(rb"\n!([^\r\n]{0,8})\r?\n")
HEADER = re.compile(rb"/[A-Za-z]{3}[^\r\n()/]*\r?\n\r?\n")
UNTITLED_CIPHER = re.compile(rb"\r\n\r\n\x00\x82..\x30", re.DOTALL)
"""Polish meters encrypt what follows the first line, and leave out the title that decryption needs."""
VERSION_WITH_CRC = re.compile(rb"^(?:1-3:0\.2\.8|0-0:96\.1\.4)\(", re.MULTILINE)
POWER = re.compile(
    rb"^1-[01]:(\d{1,2})\.7\.(?:0|255)(\*255)?\(([-+]?\d{1,10}(?:\.\d{1,8})?)\*(k?)W\)\r?$",
    re.MULTILINE | re.IGNORECASE,
)
WITHOUT_PARITY = bytes(byte & 0x7F for byte in range(256))

crc16_arc = ReflectedCrc16(0xA001)


class P1Parser:
    def __init__(self, key: bytes | None = None) -> None:
        self._key = key
        self._pending = b""

    def feed(self, data: bytes) -> list[Telegram | Defect]:
        stream = self._pending + data
        telegrams: list[Telegram | Defect] = []
        while (frame := dlms_cipher.HEADER.search(stream)) and (end := dlms_cipher.frame_end(frame)) <= len(stream):
            telegrams.append(self._open(frame))
            # A frame that was cut short runs into the next one, so that is looked for inside it.
            stream = stream[frame.end() if isinstance(telegrams[-1], Defect) else end :]
        if frame and end - frame.start() > MAX_ENCRYPTED_BYTES:
            stream = stream[frame.end() :]
        if untitled := UNTITLED_CIPHER.search(stream):
            telegrams.append(Defect.UNKNOWN_CIPHER)
            stream = stream[untitled.end() :]
        plain, consumed = _plain_telegrams(stream)
        self._pending = stream[consumed:][-MAX_TELEGRAM_BYTES:]
        return telegrams + plain

    def _open(self, frame: re.Match[bytes]) -> Telegram | Defect:
        if self._key is None:
            return Defect.NO_KEY
        text = dlms_cipher.decrypt(frame, self._key)
        if not HEADER.match(text):
            return Defect.WRONG_KEY
        telegrams, _ = _plain_telegrams(text + b"\r\n", needs_crc=True)
        return telegrams[0] if telegrams else Defect.DAMAGED


def _plain_telegrams(stream: bytes, *, needs_crc: bool = False) -> tuple[list[Telegram | Defect], int]:
    """The telegrams in `stream`, and how much of it they use up."""
    text, start = stream.translate(WITHOUT_PARITY), 0
    telegrams: list[Telegram | Defect] = []
    for end in END.finditer(text):
        if headers := list(HEADER.finditer(text, start, end.start())):
            span = slice(headers[-1].start(), end.start(1))
            body = stream[span]
            if body[0] & 0x80:  # A 7E1 line that is read as 8N1, as by most network bridges, keeps its parity bits.
                body = b"" if any(byte.bit_count() % 2 for byte in body) else text[span]
            telegrams.append(_parse(body, end[1], needs_crc) if body else Defect.DAMAGED)
        start = end.end()
    return telegrams, start


def _parse(body: bytes, checksum: bytes, needs_crc: bool) -> Telegram | Defect:
    if (checksum or needs_crc or VERSION_WITH_CRC.search(body)) and not _is_intact(body, checksum):
        return Defect.DAMAGED
    lines = POWER.findall(body)
    watts = {int(code): float(number) * (1000 if kilo else 1) for code, _, number, kilo in lines}
    # EasyMeter sends signed figures under the longer form of the import codes.
    if EXPORT not in watts and any(int(code) == IMPORT and is_long for code, is_long, *_ in lines):
        watts = {code + NET - IMPORT: power_w for code, power_w in watts.items()} | watts
    return net_power(watts)


def _is_intact(body: bytes, checksum: bytes) -> bool:
    # Meters end lines with CR LF. Some network bridges and loggers drop the CR, but the CRC still covers it.
    as_sent = body if b"\r" in body else body.replace(b"\n", b"\r\n")
    return checksum.upper().rjust(4, b"0") == b"%04X" % crc16_arc(as_sent) and checksum != b""
