"""The Nordic HAN port: DLMS notifications in HDLC frames, from Aidon, Kaifa and Kamstrup meters.

A frame lies between 0x7E bytes, which may also occur inside it, so its end is found by its length. The notification
holds nested lists. Aidon gives each value an OBIS name and a scaler, Kamstrup a name alone, and Kaifa neither.
"""

import re
from collections.abc import Iterator

from firmware_bridge import dlms_cipher
from firmware_bridge.telegrams import EXPORT, IMPORT, Defect, Telegram, ends_with_x25, net_power

FRAME_START = re.compile(rb"\x7e[\xa0-\xaf].", re.DOTALL)
SEGMENTED, LENGTH_BITS = 0x0800, 0x07FF
LONGEST_HEADER_BYTES = 14
LLC = b"\xe6\xe7\x00"
MAX_NOTIFICATION_BYTES = 8192
MAX_DEPTH = 8

NOTIFICATION = 0x0F
NULL, ARRAY, STRUCTURE, OCTETS, TEXT, UTF8 = 0, 1, 2, 9, 10, 12
SIGNED_BYTES = {5: 4, 15: 1, 16: 2, 20: 8}
UNSIGNED_BYTES = {3: 1, 6: 4, 17: 1, 18: 2, 21: 8, 22: 1}
KAIFA_LIST_LENGTHS = (9, 13, 14, 18)
"""In these, import and export follow three texts. The short list has import alone."""

Node = int | bytes | list["Node"]


class HanParser:
    def __init__(self, key: bytes | None = None) -> None:
        self._key = key
        self._pending = self._segments = b""
        self._nets_phases = True

    def feed(self, data: bytes) -> list[Telegram | Defect]:
        stream = self._pending + data
        results: list[Telegram | Defect | None] = []
        while start := FRAME_START.search(stream):
            stream = stream[start.start() :]
            if len(stream) < LONGEST_HEADER_BYTES:
                break
            form = int.from_bytes(stream[1:3])
            frame, header_end = stream[1 : 1 + (form & LENGTH_BITS)], _header_end(stream)
            if not ends_with_x25(stream[1:header_end]):
                stream = stream[1:]
            elif len(frame) < form & LENGTH_BITS:
                break
            elif ends_with_x25(frame):
                results.append(self._take(frame[header_end - 1 : -2], is_last=not form & SEGMENTED))
                stream = stream[1 + len(frame) :]
            else:
                results.append(Defect.DAMAGED)
                stream, self._segments = stream[1:], b""
        self._pending = stream if start else stream[-2:]
        return [result for result in results if result]

    def _take(self, information: bytes, *, is_last: bool) -> Telegram | Defect | None:
        message = information if information.startswith(LLC) else self._segments + information
        self._segments = b"" if is_last else message[:MAX_NOTIFICATION_BYTES]
        if not is_last:
            return None
        message, flaw = message.removeprefix(LLC), Defect.DAMAGED
        if encrypted := dlms_cipher.HEADER.match(message):
            if self._key is None:
                return Defect.NO_KEY
            message, flaw = dlms_cipher.decrypt(encrypted, self._key), Defect.WRONG_KEY
        try:
            return self._telegram(_body(message))
        except (IndexError, ValueError):
            return flaw

    def _telegram(self, body: list[Node]) -> Telegram | Defect | None:
        watts = dict(_named_powers(body)) or _kaifa_powers(body)
        if IMPORT in watts and EXPORT in watts:
            self._nets_phases &= not (watts[IMPORT] and watts[EXPORT])
        elif watts.keys() == {IMPORT}:
            # The short list has no export, so it tells the net power only while there is import and nothing else.
            return Telegram(watts[IMPORT]) if watts[IMPORT] and self._nets_phases else None
        return net_power(watts)


def _header_end(stream: bytes) -> int:
    """After the flag and the length come two addresses, each ending on an odd byte, a control byte and a checksum."""
    odd = [position for position in range(3, LONGEST_HEADER_BYTES - 3) if stream[position] & 1]
    return odd[1] + 4 if len(odd) > 1 else LONGEST_HEADER_BYTES


def _body(message: bytes) -> list[Node]:
    """A notification is its tag, a four-byte id, a time that may be empty, and the data."""
    time_at = 5 + (message[5] == OCTETS)
    body, _ = _node(message, time_at + 1 + message[time_at], depth=0)
    if message[0] != NOTIFICATION or not isinstance(body, list):
        raise ValueError("not a notification")
    return body


def _node(data: bytes, start: int, depth: int) -> tuple[Node, int]:
    """The node at `start`, and where the next one begins."""
    kind, position = data[start], start + 1
    if kind == NULL:
        return b"", position
    if size := SIGNED_BYTES.get(kind) or UNSIGNED_BYTES.get(kind):
        if position + size > len(data):
            raise ValueError("cut short")
        return int.from_bytes(data[position : position + size], signed=kind in SIGNED_BYTES), position + size
    length, position = data[position], position + 1
    if kind in (OCTETS, TEXT, UTF8):
        return data[position : position + length], position + length
    if kind not in (ARRAY, STRUCTURE) or depth > MAX_DEPTH:
        raise ValueError("unknown type, or impossible nesting")
    children = []
    for _ in range(length):
        child, position = _node(data, position, depth + 1)
        children.append(child)
    return children, position


def _named_powers(items: list[Node]) -> Iterator[tuple[int, float]]:
    for index, item in enumerate(items):
        match item, items[index + 1 : index + 3]:
            case list(), _:
                yield from _named_powers(item)
            case bytes(), [int(number), *after] if len(item) == 6 and (item[0], *item[3:5]) == (1, 7, 0):
                match after:
                    case [[int(scaler), int()]]:
                        yield item[2], number * 10.0 ** max(min(scaler, 9), -9)
                    case _:
                        yield item[2], float(number)


def _kaifa_powers(items: list[Node]) -> dict[int, float]:
    match items:
        case [int(imported)]:
            return {IMPORT: float(imported)}
        case [bytes(), bytes(), bytes(), int(imported), int(exported), *_] if len(items) in KAIFA_LIST_LENGTHS:
            return {IMPORT: float(imported), EXPORT: float(exported)}
    return {}
