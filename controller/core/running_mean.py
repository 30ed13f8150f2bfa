"""A mean of the recent past, kept up to date in constant time."""

import numpy as np

from models.arrays import Floats, clamp


class RunningMean:
    """Its first `memory` values count equally, so it is unbiased from the start. After that, old ones fade."""

    def __init__(self, shape: int | tuple[int, int], memory: int) -> None:
        self._memory = memory
        self._seen, self.value = np.zeros(shape), np.zeros(shape)

    def observe(self, values: Floats) -> None:
        """A NaN is a gap, and changes nothing."""
        known = values == values
        self._seen += known
        self.value += np.where(known, values - self.value, 0.0) / clamp(self._seen, 1, self._memory)
