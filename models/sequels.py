"""What tends to follow a load of a given size in each home, at any time and at this time of day.

It tells a kettle, which is over by the next interval, from a water heater, which is not.
"""

import numpy as np

from models.arrays import Bools, Floats, Ints

LEVEL_EDGES = np.array([0.0, 0.4, 0.8, 1.5, 2.5, 4.0, 7.0])
"""Loads are classed by these multiples of the home's scale."""
COARSE_LEVEL = np.array([0, 0, 0, 1, 1, 2, 2, 3])
PARTS_OF_DAY = 8
FOLLOWING_H = np.array([1e-3, 0.7, 3.0])
"""The time constants over which what follows is averaged. The first means the next interval alone."""
MEMORY = 150.0
PRIOR = 3.0
"""A class counts as having been followed by the usual load this many times."""


class Sequels:
    def __init__(self, homes: int, per_day: int) -> None:
        self._per_day = per_day
        levels, parts = np.meshgrid(np.arange(len(COARSE_LEVEL)), np.arange(per_day) * PARTS_OF_DAY // per_day)
        timed = len(COARSE_LEVEL) + COARSE_LEVEL[levels] * PARTS_OF_DAY + parts
        self._classes = np.stack([levels, timed], axis=-1)  # for each slot and level, the two that it belongs to
        count = len(COARSE_LEVEL) + (COARSE_LEVEL.max() + 1) * PARTS_OF_DAY
        self._first_class = np.arange(homes)[:, None] * count
        self._fading = (1 - np.exp(-24 / per_day / FOLLOWING_H))[:, None, None]
        self._presence = np.zeros((len(FOLLOWING_H), homes, count))
        self._counts = np.full_like(self._presence, PRIOR)
        self._means_kwh = np.zeros((2, *self._presence.shape))

    def observe(self, slot: Ints, relative_load: Floats, surprise_kwh: Floats, known: Bools) -> None:
        """Credit this interval's departure from the usual load to the classes that came just before it."""
        credit = self._presence * known[:, None]
        self._counts = np.minimum(self._counts + credit, MEMORY)
        outcomes_kwh = np.array([surprise_kwh, np.abs(surprise_kwh)])[:, None, :, None]
        self._means_kwh += (outcomes_kwh - self._means_kwh) * (credit / self._counts)
        present = np.zeros(self._presence.shape[1:])
        present.put(self._places(slot, relative_load), 1.0)
        self._presence += (present - self._presence) * (self._fading * known[:, None])

    def after(self, slot: Ints, relative_load: Floats) -> Floats:
        """(homes, features): the mean departure that has followed such a load, signed and absolute."""
        by_kind = self._means_kwh.reshape(2 * len(FOLLOWING_H), -1)
        return by_kind.T[self._places(slot, relative_load)].reshape(len(slot), -1)

    def _places(self, slot: Ints, relative_load: Floats) -> Ints:
        places: Ints = self._first_class + self._classes[slot % self._per_day, LEVEL_EDGES.searchsorted(relative_load)]
        return places
