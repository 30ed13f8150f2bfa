"""The count of leaked bits. It feeds no decision, so it is worked out for many intervals at once, when asked for."""

from collections import deque

import numpy as np

from controller.core.policy import BITS_KEPT
from controller.core.smooth.public import as_metered
from models.arrays import Floats, Math, Number, math_for
from models.prior import WH, Draw, Prior, leaked_bits

LANDING_WIDTHS, LANDING_KWH = 0.5, 2 * WH
"""A reading that misses its draw by more than both together was forced. A smaller miss comes from the battery's lag
and the load's last moments, which move a draw but do not narrow it."""


class LeakBound:
    def __init__(self, homes: int, xp: Math) -> None:
        self._homes = homes
        self._no_draw = Draw(*[xp.number(np.full(homes, np.nan))] * len(Draw._fields))
        self._intervals: deque[tuple[Number, ...]] = deque(maxlen=BITS_KEPT)

    def observe(self, reading_kwh: Number, chance: Number, prior: Prior, draw: Draw | None) -> None:
        self._intervals.append((reading_kwh, chance, *prior, *(draw or self._no_draw)))

    def take(self) -> Floats:
        """What each interval since the last call adds to the bound, as (intervals, homes). NaN is a gap."""
        intervals = list(self._intervals)
        self._intervals.clear()
        if not intervals:
            return np.empty((0, self._homes))
        xp, table = math_for(len(intervals) * self._homes), np.array(intervals, float).swapaxes(0, 1)
        reading_kwh, chance, *fields = xp.numbers(table.reshape(len(table), -1).T)
        prior, draw = Prior(*fields[: len(Prior._fields)]), Draw(*fields[len(Prior._fields) :])
        return np.reshape(_bits(reading_kwh, chance, prior, draw, xp), (-1, self._homes))


def _bits(reading_kwh: Number, chance: Number, prior: Prior, draw: Draw, xp: Math) -> Number:
    """A drawn reading counts as the mean of itself and of its mirror image in the draw, which was just as likely.

    That changes no expectation, and takes most of the noise out of a day's sum.
    """
    aim_kwh, mirror_kwh = draw.reading(chance, xp), draw.reading(1 - chance, xp)
    miss_kwh = reading_kwh - aim_kwh
    expected = prior.probability(as_metered(reading_kwh), xp)
    both_drawn = draw.probability(as_metered(aim_kwh), xp) * draw.probability(as_metered(mirror_kwh), xp)
    both_expected = expected * prior.probability(as_metered(mirror_kwh + miss_kwh), xp)
    has_landed = abs(miss_kwh) <= LANDING_WIDTHS * draw.width + LANDING_KWH
    return xp.where(has_landed, leaked_bits(both_drawn, both_expected, xp) / 2, leaked_bits(1.0, expected, xp))
