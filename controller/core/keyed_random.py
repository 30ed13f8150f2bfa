"""Randomness that is a pure function of a home's key and of time.

Nothing is carried from one draw to the next, so a restart neither repeats nor shifts the sequence, and no home's draws
depend on another's. SHAKE-256 is the generator: what the meter shows of one period says nothing of the key or of
another period.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from controller.core.policy import Homes
from models.arrays import Floats, Ints, math_for

CHANCES_AT_ONCE = 512


def uniforms(key: int, purpose: str, period: int, count: int) -> Floats:
    """`count` numbers between 0 and 1, both excluded."""
    digest = hashlib.shake_256(f"{key:x}/{purpose}/{period}".encode()).digest(4 * count)
    draws: Floats = (np.frombuffer(digest, dtype="<u4") + 0.5) / 2**32
    return draws


class KeyedSeries:
    """A secret value for each home and slot. `draw(key, period)` makes `length` of them at once."""

    def __init__(self, homes: Homes, length: int, draw: Callable[[int, int], Floats]) -> None:
        self._keys = homes.keys
        self._length = length
        self._draw = draw
        self._xp = math_for(len(homes.keys))
        self._periods = self._xp.number(np.full(len(homes.keys), np.iinfo(np.int64).min))
        self._values = np.empty((len(homes.keys), length))

    def at(self, slot: Ints) -> Floats:
        periods, within = divmod(self._xp.number(slot), self._length)
        if self._xp.any(periods != self._periods):
            for row in np.flatnonzero(periods != self._periods).tolist():
                self._values[row] = self._draw(self._keys[row], int(slot[row]) // self._length)
            self._periods = periods
        values: Floats = self._xp.pick(self._values, within)
        return values


def chances(homes: Homes, purpose: str) -> KeyedSeries:
    """An independent number from 0 to 1 for each slot."""
    return KeyedSeries(homes, CHANCES_AT_ONCE, lambda key, period: uniforms(key, purpose, period, CHANCES_AT_ONCE))
