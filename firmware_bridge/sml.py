"""SML, as German meters send it from their optical port (transport version 1).

A frame is `ESCAPE 01010101`, messages, `ESCAPE 1A`, a count of padding bytes and a CRC. An escape within the messages
is doubled. Messages are nested lists, and a reading is a list of seven: name, status, time, unit, scaler, value,
signature.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from firmware_bridge.telegrams import NET, Defect, Telegram, crc16_ccitt, ends_with_x25, net_power

ESCAPE = b"\x1b" * 4
START = ESCAPE + b"\x01" * 4
END = re.compile(ESCAPE + b"\x1a[\x00-\x03]..", re.DOTALL)
MAX_FRAME_BYTES = 8192
MAX_DEPTH = 10

OCTETS, SIGNED, UNSIGNED, LIST = 0, 5, 6, 7
WATT = 27
# The third to fifth parts of a reading's OBIS name.
SERIAL_NUMBER = (96, 1, 0)
INSTANT = 7
"""The fourth part, in the name of a present value."""
# Meters built to the FNN specification start their status word with this byte, and say "exporting" in bit 11.
# The older EDL meters say it in bit 5.
FNN_STATUS, FNN_EXPORTING, EDL_EXPORTING = 0x04, 1 << 11, 1 << 5


@dataclass(frozen=True)
class Scalar:
    kind: int
    data: bytes

    @property
    def number(self) -> int | None:
        is_number = self.kind in (SIGNED, UNSIGNED) and 0 < len(self.data) <= 8
        return int.from_bytes(self.data, signed=self.kind == SIGNED) if is_number else None


Node = Scalar | list["Node"]


@dataclass(frozen=True)
class SmlEntry:
    status: int | None
    unit: int | None
    scaler: int
    value: Scalar

    @property
    def watts(self) -> float | None:
        number = self.value.number
        return (
            number * 10.0**self.scaler if self.unit == WATT and number is not None and abs(self.scaler) < 10 else None
        )


Entries = dict[tuple[int, ...], SmlEntry]


class SmlParser:
    def __init__(self) -> None:
        self._pending = b""
        self._sends_signs = False

    def feed(self, data: bytes) -> list[Telegram | Defect]:
        stream, consumed = self._pending + data, 0
        telegrams = []
        for end in END.finditer(stream):
            if (start := stream.rfind(START, consumed, end.start())) >= 0:
                telegrams.append(self._telegram(stream[start : end.end()]))
            consumed = end.end()
        self._pending = stream[consumed:][-MAX_FRAME_BYTES:]
        return telegrams

    def _telegram(self, frame: bytes) -> Telegram | Defect:
        if (entries := _parse(frame)) is None:
            return Defect.DAMAGED
        exporting = _is_exporting(entries)
        watts = _powers(entries, exporting)
        # The status word can lag behind the power, so a meter that has shown a sign is taken at its word.
        self._sends_signs |= watts.get(NET, 0.0) < 0
        return net_power(watts, exporting and not self._sends_signs)


def _parse(frame: bytes) -> Entries | None:
    if not _is_intact(frame):
        return None
    messages = frame[len(START) : -8].replace(ESCAPE * 2, ESCAPE)
    entries: Entries = {}
    position = 0
    try:
        while position < len(messages):
            node, position = _node(messages, position, depth=0)
            entries.update(_entries(node))
    except (IndexError, ValueError):
        return None
    return entries


def _is_intact(frame: bytes) -> bool:
    """The standard asks for X-25. Some Holley meters use Kermit."""
    return ends_with_x25(frame) or crc16_ccitt(frame[:-2]) == int.from_bytes(frame[-2:], "big")


def _node(data: bytes, start: int, depth: int) -> tuple[Node, int]:
    """The node at `start`, and where the next one begins."""
    kind, length, position = data[start] >> 4 & 7, data[start] & 15, start + 1
    while data[position - 1] & 0x80:
        length, position = length << 4 | data[position] & 15, position + 1
    if length > len(data) or depth > MAX_DEPTH:
        raise ValueError("impossible length or nesting")
    if kind != LIST:
        end = max(start + length, position)  # A lone 0, which ends a message or pads the frame, has no length.
        return Scalar(kind, data[position:end]), end
    children = []
    for _ in range(length):
        child, position = _node(data, position, depth + 1)
        children.append(child)
    return children, position


def _entries(node: Node) -> Iterator[tuple[tuple[int, ...], SmlEntry]]:
    match node:
        case [Scalar() as name, Scalar() as status, _, Scalar() as unit, Scalar() as scaler, Scalar() as value, _] if (
            name.kind == OCTETS and len(name.data) == 6
        ):
            yield tuple(name.data[2:5]), SmlEntry(status.number, unit.number, scaler.number or 0, value)
        case list():
            for child in node:
                yield from _entries(child)


def _powers(entries: Entries, exporting: bool | None) -> dict[int, float]:
    """By OBIS quantity."""
    powers = {name[0]: entry for name, entry in entries.items() if name[1] == INSTANT and entry.watts is not None}
    watts = {code: entry.watts or 0.0 for code, entry in powers.items()}
    total = next(iter(powers)) if len(powers) == 1 else NET
    if watts.get(total, 0.0) < 0 and exporting is False and _is_dzg(entries):
        # DZG's meters leave out a leading zero byte, so some imports look negative.
        watts[total] = int.from_bytes(powers[total].value.data) * 10.0 ** powers[total].scaler
    return watts


def _is_exporting(entries: Entries) -> bool | None:
    status = next((entry.status for entry in entries.values() if entry.status is not None), None)
    if status is None:
        return None
    return bool(status & (FNN_EXPORTING if status & 0xFF == FNN_STATUS else EDL_EXPORTING))


def _is_dzg(entries: Entries) -> bool:
    return SERIAL_NUMBER in entries and entries[SERIAL_NUMBER].value.data[2:5] == b"DZG"
