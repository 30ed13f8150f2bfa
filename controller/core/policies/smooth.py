"""The weighted Nelder-Mead decision over experts.

Laforet's joint problem shares only the present action between its forecasts, so it separates:

    minimise over y:   (y - last reading)² + sum over experts m of  w[m] * future[m](y)

Each expert also steers an imaginary battery of its own, alone, through the same load. The smoother its imaginary
meter has been, the greater its weight: experts are judged by their decisions, not by their forecasts.
"""

from collections.abc import Mapping

import numpy as np

from controller.core.arbitrage import Arbitrage
from controller.core.experts.base import Curve, Expert
from controller.core.experts.network import NetworkExpert
from controller.core.experts.scenarios import PastDaysExpert
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.simplex import minimise_each
from models.arrays import Floats, Ints, clamp, known_or
from models.habits import Habits
from models.steering import Position, shipped_networks

ITERATIONS = 6
MEMORY_DAYS = 42
SHARPNESS = 6.0
"""An expert twice as rough as another gets `2 ** -SHARPNESS` of its weight."""
THRIFT = 4.0
EVENNESS = 0.2
FLAT_KWH2 = 1e-9
REAL, IMAGINED = 0, 1


def default_experts(homes: Homes) -> dict[str, Expert]:
    experts: dict[str, Expert] = {name: NetworkExpert(network) for name, network in shipped_networks().items()}
    experts["past-days"] = PastDaysExpert(len(homes.batteries), homes.settings.per_day)
    return experts


class Smooth(Policy):
    def __init__(self, homes: Homes, experts: Mapping[str, Expert] | None = None) -> None:
        self._experts = experts or default_experts(homes)
        self._batteries = batteries = homes.batteries
        self._interval_h = hours = homes.settings.interval_h
        self._forgetting = 1 - 1 / (MEMORY_DAYS * homes.settings.per_day)
        self._habits = Habits(len(batteries), homes.settings.per_day)
        usable_kwh = batteries.capacity_kwh - batteries.reserve_kwh
        ratings = (usable_kwh, batteries.charge_kw * hours, batteries.discharge_kw * hours)
        constants = np.array([*ratings, batteries.one_way_efficiency, np.full(len(batteries), hours)])
        self._constants = tuple(np.stack([constants, constants], axis=1))

        weight = homes.settings.cost_weight
        self._thrift = THRIFT * (weight / max(1 - weight, 1e-3)) ** 2
        self._arbitrage = (
            Arbitrage(homes, EVENNESS * max(1 - weight, 0.01)) if weight and homes.settings.tariff else None
        )

        shape = len(self._experts), len(batteries)
        self._reading_kwh = np.full(shape, np.nan)
        self._stored_kwh = np.broadcast_to(batteries.reserve_kwh + usable_kwh / 2, shape)
        self._roughness = np.zeros(shape)
        self._weights = np.full(shape, 1 / len(self._experts))
        self._asked: tuple[bytes, Floats] = b"", np.empty(0)

    def decide(self, now: Situation) -> Floats:
        stiffness, centre_kwh = self._consult(now.slot, now.load_kwh, now.last_grid_kwh, now.stored_kwh)
        stage = self._stage(now)
        pull = np.concatenate([stage.stiffness[None], self._weights * stiffness])[:, None]
        towards_kwh = np.concatenate([stage.centre_kwh[None], centre_kwh])[:, None]

        def cost(reading_kwh: Floats) -> Floats:
            costs: Floats = np.add.reduce(pull * (reading_kwh - towards_kwh) ** 2)
            return costs

        alone_kwh = Curve(stiffness / stage.stiffness, centre_kwh).best_kwh(stage.centre_kwh)
        best_kwh = minimise_each(cost, alone_kwh.min(axis=0), alone_kwh.max(axis=0), ITERATIONS)
        return clamp(best_kwh, now.lowest_kwh, now.highest_kwh)

    def observe(self, past: Interval) -> None:
        known = ~np.isnan(past.load_kwh)
        load_kwh = known_or(past.load_kwh, 0.0).round(9)
        if self._asked[0] != past.slot.tobytes() + load_kwh.tobytes():
            self._consult(past.slot, load_kwh, load_kwh, self._batteries.reserve_kwh)
        reading_kwh = clamp(self._asked[1], *self._batteries.reach_kwh(self._stored_kwh, load_kwh, self._interval_h))
        roughness = self._forgetting * self._roughness + (reading_kwh - known_or(self._reading_kwh, load_kwh)) ** 2
        stored_kwh = self._stored_kwh + self._batteries.stored_change_kwh(reading_kwh - load_kwh)
        self._reading_kwh, self._stored_kwh, self._roughness = np.where(
            known, (reading_kwh, stored_kwh, roughness), (self._reading_kwh, self._stored_kwh, self._roughness)
        )
        merit = ((self._roughness.min(axis=0) + FLAT_KWH2) / (self._roughness + FLAT_KWH2)) ** SHARPNESS
        self._weights = merit / np.add.reduce(merit)

        self._asked = b"", np.empty(0)
        if self._arbitrage:
            self._arbitrage.observe(past)
        self._habits.observe(past.slot, past.load_kwh)
        for expert in self._experts.values():
            expert.observe(past.slot, past.load_kwh)

    def weights(self) -> dict[str, Floats]:
        return dict(zip(self._experts, self._weights, strict=True))

    def _stage(self, now: Situation) -> Curve:
        """This interval's own cost: the step from the last reading, and the distance from the cheapest one."""
        if self._arbitrage is None:
            return Curve(np.ones(len(now.slot)), now.last_grid_kwh)
        thrift = Curve(np.full(len(now.slot), self._thrift), self._arbitrage.cheapest_kwh(now))
        return Curve(1 + thrift.stiffness, thrift.best_kwh(now.last_grid_kwh))

    def _consult(self, slot: Ints, load_kwh: Floats, last_grid_kwh: Floats, stored_kwh: Floats) -> Curve:
        """Each expert's curve for the real battery. What each would do with its imaginary one is kept for `observe`."""
        load_kwh = load_kwh.round(9)
        outlook = self._habits.outlook(slot, load_kwh)
        states = np.empty((len(self._experts), 3, 2, len(slot)))
        states[:, 0] = load_kwh
        states[:, 1, REAL], states[:, 1, IMAGINED] = last_grid_kwh, known_or(self._reading_kwh, load_kwh)
        states[:, 2, REAL], states[:, 2, IMAGINED] = stored_kwh, self._stored_kwh
        states[:, 2] = clamp(states[:, 2] - self._batteries.reserve_kwh, 0.0, self._constants[0])
        answers = np.array(
            [
                expert.future(slot, Position(*state, *self._constants), outlook)
                for expert, state in zip(self._experts.values(), states, strict=True)
            ]
        )
        imagined = Curve(answers[:, 0, IMAGINED], answers[:, 1, IMAGINED])
        self._asked = slot.tobytes() + load_kwh.tobytes(), imagined.best_kwh(states[:, 1, IMAGINED])
        return Curve(answers[:, 0, REAL], answers[:, 1, REAL])
