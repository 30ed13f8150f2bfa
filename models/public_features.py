"""The clock and the prices as a network sees them. An attacker knows both."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.arrays import Floats, Math, Number

WINDOW_EDGES_H = np.array([0, 1, 2, 4, 7, 11, 16, 24])
PRICE_RANGE = -3.0, 6.0
PRICE_STEP = 0.1
"""A change of this share of the mean price counts as a rise or a fall."""
CONTEXT_SIZE = 15 + len(WINDOW_EDGES_H)


class Calendar(NamedTuple):
    """One interval's place in the day, and its prices as multiples of the mean price."""

    sine: float
    cosine: float
    buy: float
    sell: float
    worth: float
    """What a kWh is taken to be worth later."""
    change: float
    """From the last interval's price."""

    def bill(self, reading: Number, xp: Math) -> Number:
        return reading * xp.where(reading > 0, self.buy, self.sell)


def day_table(prices: Floats, feed_in: Floats) -> tuple[Floats, Floats]:
    """A row for each interval of a day: its features, and its fields of `Calendar`.

    The prices are those of the interval before the day, of the day and of the next, along the last axis.
    """
    per_day = prices.shape[-1] // 2
    unit = np.maximum(np.abs(prices).mean(axis=-1, keepdims=True), 1e-9)
    prices = np.clip(prices / unit, *PRICE_RANGE)
    before, buy, after = (prices[..., first : first + per_day] for first in range(3))
    sell = np.clip(feed_in[..., 1 : per_day + 1] / unit, PRICE_RANGE[0], buy)

    stride = max(per_day // 96, 1)
    ahead = sliding_window_view(prices[..., 2:], per_day, axis=-1)[..., ::stride]
    edges = WINDOW_EDGES_H * ahead.shape[-1] // 24
    means = np.add.reduceat(ahead, edges[:-1], axis=-1) / np.diff(edges)
    cheaper, dearer = ahead < buy[..., None] - PRICE_STEP, ahead > buy[..., None] + PRICE_STEP
    wait = [
        np.where(each.any(axis=-1), 6 / (1 + each.argmax(axis=-1) * stride * 24 / per_day), 0)
        for each in (cheaper, dearer)
    ]
    angle = np.broadcast_to(np.arange(per_day) * (2 * np.pi / per_day), buy.shape)
    clock = [wave(harmonic * angle) for harmonic in (1, 2, 3) for wave in (np.sin, np.cos)]
    levels = [buy, ahead.min(axis=-1), ahead.max(axis=-1), *np.moveaxis(means, -1, 0)]
    features = [
        *clock,
        *(3 * (level - 1) for level in levels),
        *(6 * (buy - before), 6 * (after - buy), 3 * (sell - 0.25), *wait),
        *(3 * each[..., : edges[-3]].mean(axis=-1) for each in (cheaper, dearer)),
    ]
    calendar = [*clock[:2], buy, sell, np.maximum(ahead.mean(axis=-1), sell), buy - before]
    return np.arcsinh(np.stack(features, axis=-1, dtype=np.float32)), np.stack(calendar, axis=-1)
