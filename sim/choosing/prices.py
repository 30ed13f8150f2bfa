"""The prices that every cost is worked out at, and whether they are the user's or guesses."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from controller.core.tariff import Tariff
from models.arrays import Floats
from sim.replay.scores import score
from sim.replay.setup import Setup
from sim.replay.trace import Trace

GUESSED_PRICE, GUESSED_FEED_IN = 0.30, 0.08
"""Per kWh. Were exports to earn nothing, every battery in a solar home would seem to pay."""


@dataclass(frozen=True)
class Prices:
    setup: Setup
    """With `tariff` in its settings, and no emulated devices."""
    tariff: Tariff
    are_guessed: bool

    @classmethod
    def of(cls, setup: Setup, feed_in: float | None = None) -> Self:
        """`feed_in` is for a setup that has no tariff."""
        guess = Tariff(periods=((0, GUESSED_PRICE),), feed_in=GUESSED_FEED_IN if feed_in is None else feed_in)
        tariff = setup.settings.tariff or guess
        priced = replace(setup, settings=replace(setup.settings, tariff=tariff), devices=None)
        return cls(priced, tariff, tariff is guess)

    def yearly_bill(self, trace: Trace) -> float:
        return score(trace, self.setup).yearly_bill or 0.0

    def money(self, amount: float) -> str:
        return f"{amount:z,.0f} {self.setup.currency}".strip()

    def describe(self, trace: Trace) -> str:
        """The prices that this home met."""
        bought = self.tariff.mean_price(trace.time_s, trace.local_s, trace.interval_s)
        text = f"{_span(bought)} {self.setup.currency}".strip() + " a kWh"
        if np.any(trace.load_kwh < 0):
            sold = self.tariff.mean_feed_in(trace.time_s, trace.interval_s)
            text += f", and {_span(sold) if sold.any() else 'nothing'} for exports"
        if self.are_guessed:
            return f"The prices are guesses: {text}. Give your own with --tariff and --feed-in."
        return f"Your prices: {text}."


def _span(prices: Floats) -> str:
    return " to ".join(dict.fromkeys(f"{price:.3g}" for price in (prices.min(), prices.max())))
