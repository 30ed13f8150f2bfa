"""Numbers as 16-bit words, and the words that stand for "no value"."""

import math
import struct
from collections.abc import Container, Sequence

FORMATS = {"u16": ">H", "i16": ">h", "u32": ">I", "i32": ">i", "f32": ">f"}
NOT_IMPLEMENTED = {"u16": 0xFFFF, "i16": -0x8000, "u32": 0xFFFF_FFFF, "i32": -0x8000_0000}
"""SunSpec's markers, which most other makers use too."""
OVERFLOW_HIGH_WORD = 0x7FFF
"""Carlo Gavazzi's marker in a signed number. No true reading comes near it."""


def decode(kind: str, words: Sequence[int], word_order: str, markers: Container[float] | None = None) -> float | None:
    """`markers` stand for "no value" in place of the usual ones."""
    ordered = words if word_order == "high-first" else words[::-1]
    (number,) = struct.unpack(FORMATS[kind], struct.pack(f">{len(words)}H", *ordered))
    if markers is None:
        is_marker = number == NOT_IMPLEMENTED.get(kind) or (kind.startswith("i") and ordered[0] == OVERFLOW_HIGH_WORD)
    else:
        is_marker = number in markers
    return None if is_marker or not math.isfinite(number) else float(number)


def encode(kind: str, number: float, word_order: str) -> tuple[int, ...]:
    """Raises ValueError rather than let a number wrap around."""
    try:
        packed = struct.pack(FORMATS[kind], number if kind == "f32" else round(number))
    except (struct.error, OverflowError) as error:
        raise ValueError(f"out of range for {kind}") from error
    words = struct.unpack(f">{len(packed) // 2}H", packed)
    return words if word_order == "high-first" else words[::-1]
