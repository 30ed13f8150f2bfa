"""What the P1 and SML parsers share. Neither does any I/O."""

from dataclasses import dataclass
from enum import Enum
from typing import Protocol


@dataclass(frozen=True)
class Telegram:
    power_w: float
    """+ is import."""
    phases_w: tuple[float, ...] = ()


class Flaw(Enum):
    """Why a whole telegram gave no reading."""

    DAMAGED = "damaged"
    NO_POWER = "no power"
    UNSIGNED = "unsigned"


class Parser(Protocol):
    def feed(self, data: bytes) -> list[Telegram | Flaw]:
        """Take the next bytes, cut anywhere, and give the telegrams that they complete. Never raises."""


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
