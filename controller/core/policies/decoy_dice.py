"""Randomness that is a pure function of a home's key and of time.

Nothing is carried from one draw to the next, so a restart neither repeats nor shifts the sequence, and no home's draws
depend on another's. SHAKE-256 is the generator: what the meter shows of one period says nothing of the key or of
another period.
"""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from models.arrays import Floats, Ints


def uniforms(key: int, purpose: str, period: int, count: int) -> Floats:
    """`count` numbers between 0 and 1, both excluded."""
    digest = hashlib.shake_256(f"{key:x}/{purpose}/{period}".encode()).digest(4 * count)
    draws: Floats = (np.frombuffer(digest, dtype="<u4") + 0.5) / 2**32
    return draws


class Schedule:
    """A secret value for each home and step of time, which `draw(key, period)` makes `length` steps at once."""

    def __init__(self, keys: Sequence[int], length: int, draw: Callable[[int, int], Floats]) -> None:
        self._keys = keys
        self._length = length
        self._draw = draw
        self._homes = np.arange(len(keys))
        self._periods = np.full(len(keys), np.nan)
        self._values = np.empty((len(keys), length))

    def at(self, step: Ints) -> Floats:
        periods, within = np.divmod(step, self._length)
        for home in np.flatnonzero(periods != self._periods).tolist():
            self._values[home] = self._draw(self._keys[home], int(periods[home]))
            self._periods[home] = periods[home]
        return self._values[self._homes, within]
