"""What Loadveil replaces: a battery that serves the bill alone."""

from controller.core.arbitrage import Arbitrage
from controller.core.policy import Homes, Interval, Policy, Situation
from models.arrays import Floats, clamp


class PriceLed(Policy):
    def __init__(self, homes: Homes) -> None:
        self._arbitrage = Arbitrage(homes, evenness=0.002, impatience=0.02)

    def decide(self, now: Situation) -> Floats:
        return clamp(self._arbitrage.cheapest_kwh(now), now.lowest_kwh, now.highest_kwh)

    def observe(self, past: Interval) -> None:
        self._arbitrage.observe(past)
