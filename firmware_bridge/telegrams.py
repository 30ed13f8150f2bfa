"""What the P1, SML and HAN parsers share. None of them does any I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

# The quantity in an OBIS name such as 1-0:16.7.0. An export's number is its import's plus one.
IMPORT, EXPORT, MAGNITUDE, NET = 1, 2, 15, 16
PHASE_IMPORTS, PHASE_NETS = (21, 41, 61), (36, 56, 76)


@dataclass(frozen=True)
class Telegram:
    power_w: float
    """+ is import."""
    phases_w: tuple[float, ...] = ()


class Defect(Enum):
    """Why a whole telegram gave no reading."""

    DAMAGED = "damaged"
    NO_POWER = "no power"
    UNSIGNED = "unsigned"
    NO_KEY = "no key"
    WRONG_KEY = "wrong key"
    UNKNOWN_CIPHER = "unknown cipher"


class Parser(Protocol):
    def feed(self, data: bytes) -> list[Telegram | Defect]:
        """Take the next bytes, cut anywhere, and give the telegrams that they complete. Never raises."""


def net_power(watts: Mapping[int, float], exporting: bool | None = None) -> Telegram | Defect:
    """The reading in a telegram's powers, which are by OBIS quantity.

    `exporting` is what its status word says. That gives the direction of a figure which is sent without a sign.
    """
    phases_w = tuple(watts[code] for code in PHASE_NETS if code in watts) or tuple(
        watts[code] - watts[code + 1] for code in PHASE_IMPORTS if code in watts and code + 1 in watts
    )
    if NET not in watts and IMPORT in watts and EXPORT in watts:
        return Telegram(watts[IMPORT] - watts[EXPORT], phases_w)
    magnitude_w = watts.get(IMPORT, watts.get(MAGNITUDE))
    if NET in watts or (phases_w and (magnitude_w is None or min(phases_w) < 0)):
        power_w = watts.get(NET, sum(phases_w))
    elif magnitude_w is None:
        return Defect.UNSIGNED if watts.keys() & PHASE_IMPORTS else Defect.NO_POWER
    elif magnitude_w >= 0 and exporting is None:
        return Defect.UNSIGNED
    else:
        power_w = magnitude_w
    if exporting and power_w > 0:
        return Telegram(-power_w)  # Its phases have no sign either, and need not share the direction.
    return Telegram(power_w, phases_w)


class ReflectedCrc16:
    def __init__(self, polynomial: int) -> None:
        self._table = []
        for entry in range(256):
            for _ in range(8):
                entry = (entry >> 1) ^ (polynomial if entry & 1 else 0)
            self._table.append(entry)

    def __call__(self, data: bytes, crc: int = 0) -> int:
        table = self._table
        for byte in data:
            crc = (crc >> 8) ^ table[(crc ^ byte) & 0xFF]
        return crc


crc16_ccitt = ReflectedCrc16(0x8408)


def ends_with_x25(frame: bytes) -> bool:
    """Whether the last two bytes are the X-25 checksum of the others."""
    return crc16_ccitt(frame[:-2], 0xFFFF) ^ 0xFFFF == int.from_bytes(frame[-2:], "little")
