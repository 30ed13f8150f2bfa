"""The weighted Nelder-Mead decision over experts.

Laforet's joint problem shares only the present action between its forecasts, so it separates:

    minimise over y:   stage(y) + sum over experts m of  w[m] * future[m](y)

The stage is this interval's own cost: the squared step from the last reading and, with a tariff, a pull towards the
cheapest reading. The meter shows that minimum only where the veil lets it.
"""

from collections.abc import Sequence

import numpy as np

from controller.core.arbitrage import Arbitrage
from controller.core.experts.base import Curve, Experts
from controller.core.experts.council import Council
from controller.core.experts.network import Networks
from controller.core.experts.scenarios import PastDays
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.simplex import minimise_each
from controller.core.veil import Veil
from models.arrays import Floats, clamp
from models.steering import shipped_networks

ITERATIONS = 2
"""The simplex starts on the weighted mean of the experts' own choices and on the first one's, so it starts close.
More iterations make the readings no smoother."""
THRIFT = 4.0
"""The pull towards the cheapest reading at a cost weight of 0.5. It grows as the square of the weight's odds."""
EVENNESS = 0.2


def default_experts(homes: Homes) -> list[Experts]:
    size = len(homes.batteries), homes.settings.per_day
    experts = [Networks(shipped_networks()), PastDays(*size)]
    if homes.forecasters:
        from controller.core.experts.forecasts import Forecasts  # It brings the int8 exporter, which is large.

        experts.append(Forecasts(*size, homes.forecasters))
    return experts


class Smooth(Policy):
    def __init__(self, homes: Homes, experts: Sequence[Experts] = ()) -> None:
        self._council = Council(homes, experts or default_experts(homes))
        cost_weight = homes.settings.cost_weight if homes.settings.tariff else 0.0
        privacy_weight = max(1 - cost_weight, 0.01)
        self._thrift = np.full(len(homes.batteries), THRIFT * (cost_weight / privacy_weight) ** 2)
        self._veil = Veil(homes, homes.settings.veil_strength * (1 - cost_weight))
        self._arbitrage = Arbitrage(homes, EVENNESS * privacy_weight) if cost_weight else None

    def decide(self, now: Situation) -> Floats:
        stage = self._stage(now)
        future = self._council.futures(now.slot, now.load_kwh, now.last_grid_kwh, now.stored_kwh)
        stiffness = np.concatenate([stage.stiffness[None], self._council.weights * future.stiffness])[:, None]
        centre_kwh = np.concatenate([stage.centre_kwh[None], future.centre_kwh])[:, None]

        def cost(reading_kwh: Floats) -> Floats:
            costs: Floats = np.add.reduce(stiffness * np.square(reading_kwh - centre_kwh))
            return costs

        alone_kwh = Curve(future.stiffness / stage.stiffness, future.centre_kwh).best_kwh(stage.centre_kwh)
        best_kwh = minimise_each(cost, np.add.reduce(self._council.weights * alone_kwh), alone_kwh[0], ITERATIONS)
        return self._veil.over(clamp(best_kwh, now.lowest_kwh, now.highest_kwh), now)

    def observe(self, past: Interval) -> None:
        needed_step_kwh = self._council.observe(past.slot, past.load_kwh)
        self._veil.observe(past, needed_step_kwh)
        if self._arbitrage:
            self._arbitrage.observe(past)

    def weights(self) -> dict[str, Floats]:
        return dict(zip(self._council.names, self._council.weights, strict=True))

    def _stage(self, now: Situation) -> Curve:
        if self._arbitrage is None:
            return Curve(1 + self._thrift, now.last_grid_kwh)
        thrift = Curve(self._thrift, self._arbitrage.cheapest_kwh(now))
        return Curve(1 + self._thrift, thrift.best_kwh(now.last_grid_kwh))
