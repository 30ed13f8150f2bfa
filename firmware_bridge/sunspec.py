"""Finding the SunSpec models of a device. Their addresses move with firmware and settings."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from firmware_bridge.errors import ReadingError, RefusedError

MARKER = [0x5375, 0x6E53]  # "SunS"
BASES = (40000, 0, 50000)
END_IDS = (0xFFFF, 0)
MAX_MODELS = 64

Reader = Callable[[int, int], Sequence[int]]
"""Gives `count` holding registers from `address`."""


def discover_models(read: Reader) -> dict[int, range]:
    """The addresses of each model, from its ID register on. Where a model repeats, the first."""
    address = _find_marker(read) + len(MARKER)
    models: dict[int, range] = {}
    with suppress(RefusedError):  # Some devices end the chain without an end marker.
        for _ in range(MAX_MODELS):
            model, length = read(address, 2)
            if model in END_IDS or address + 2 + length > 0xFFFE:
                break
            models.setdefault(model, range(address, address + 2 + length))
            address += 2 + length
    return models


def _find_marker(read: Reader) -> int:
    for base in BASES:
        with suppress(RefusedError):
            if list(read(base, len(MARKER))) == MARKER:
                return base
    raise ReadingError("found no SunSpec marker", "wrong unit_id", "SunSpec is switched off on the device")
