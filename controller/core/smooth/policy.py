"""`smooth`, and `mask`, which is `smooth` with a decoy."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from controller.core.keyed_random import chances
from controller.core.policy import Homes, InstantRule, Interval, MaintenanceRequest, Policy, Situation
from controller.core.simplex import minimise_line
from controller.core.smooth.bound import LeakBound
from controller.core.smooth.decision import Cost, Search, decide
from controller.core.smooth.decoy import Decoy
from controller.core.smooth.experts import Expert, ExpertInput, Outlook, PointForecast, steering_networks
from controller.core.smooth.public import Forecast, MeterModel, Moment, PriorModel, Timetable, as_metered, setting_of
from controller.core.smooth.requirements import UserRequirements
from controller.core.smooth.weighting import Weighting
from models.arrays import Floats, Ints, Number, math_for
from models.load_features import LoadFeatures
from models.networks import PRIOR, Network, shipped_networks
from models.prior import WH, Draw
from models.steering import Position, Stage

MAINTENANCE_STIFFNESS = 40.0
"""Against the stage's, once maintenance is fully in force."""
RESTING_SLACK_KWH = 2 * WH
"""An empty home's reading is drawn this close to what maintenance asks. It is near zero, so a wide draw could only add
to it, and would fill the battery."""
DECOY_AS_LOAD = 0.5
"""The experts are told of this share of the decoy, as less load. Told of all, they learn the week's shape and undo part
of it. Told of none, they run the battery into its limits."""


class Public(NamedTuple):
    """All about one interval that is settled before it starts."""

    start: bytes
    moment: Moment
    forecast: Forecast
    decoy_kwh: Number
    """In whole watt-hours. The prior, the experts and the draw all deal in the reading less this."""
    chance: Number
    """Where in the draw the reading falls. It follows from the key and the time, so deciding again reuses it."""


class Smooth(Policy):
    weighs_maintenance = True

    def __init__(
        self,
        homes: Homes,
        decoy: Decoy | None = None,
        networks: Mapping[str, Network] | None = None,
        search: Search = minimise_line,
    ) -> None:
        """Studies and tests may give other `networks` than the shipped ones, and another `search`."""
        self._search = search
        rows, settings = len(homes.batteries), homes.settings
        self._xp = xp = math_for(rows)
        self._settings, self._setting, self._decoy = settings, setting_of(homes, xp), decoy
        self._reserve_kwh = xp.number(homes.batteries.reserve_kwh)
        self._headroom_kwh = xp.number(homes.batteries.headroom_kwh)
        networks = networks or shipped_networks()
        self._timetable, self._model = Timetable(rows, settings, xp), PriorModel(networks[PRIOR], self._setting, xp)
        self._meter = MeterModel(self._setting, xp)
        self._chances, self._load_features = chances(homes, "draw"), LoadFeatures(rows, settings.per_day, xp)
        self._experts: list[Expert] = [
            *steering_networks(networks, settings),
            *(PointForecast(name, homes) for name in homes.forecasters),
        ]
        self._weighting = Weighting(self._experts, rows, settings.per_day, self._setting, xp)
        self._requirements = UserRequirements(homes.requirements, rows, xp) if homes.requirements else None
        self._public: Public | None = None
        self._draw: Draw | None = None
        self._last_decoy_kwh: Number = 0.0
        self._bound = LeakBound(rows, xp)

    def decide(self, now: Situation) -> Floats:
        xp, setting, public = self._xp, self._setting, self._public_at(now.start_s, now.slot)
        history, prior, decoy_kwh = self._model.history, public.forecast.prior, public.decoy_kwh
        at = self._position(now, public)
        told = _less(at, decoy_kwh)
        outlook = self._outlook(public, now.slot, told.load)
        stage = Stage.of(told, history, prior, setting, public.moment.calendar, outlook.expected, xp)
        costs: list[Cost] = [self._maintenance_cost(now.maintenance)] if now.maintenance else []
        if self._requirements:
            at = self._requirements.narrowed(at, stage.centre + decoy_kwh)
            told = _less(at, decoy_kwh)
            costs.append(partial(self._requirements.cost, at))
        inputs = ExpertInput(outlook, public.forecast, told, stage, setting, xp)
        costs = [partial(_with_decoy, cost, decoy_kwh) for cost in costs]
        self._draw = decide(inputs, self._experts, self._weighting.numbers, costs, self._search, -decoy_kwh)
        answer_kwh: Floats = xp.array(self._draw.reading(public.chance, xp) + decoy_kwh)
        return answer_kwh

    def observe(self, past: Interval) -> None:
        xp, public = self._xp, self._public_at(past.start_s, past.slot)
        load_kwh, reading_kwh = xp.number(past.load_kwh), xp.number(past.grid_kwh) - public.decoy_kwh
        self._bound.observe(reading_kwh, public.chance, public.forecast.prior, self._draw)
        self._model.observe(public.moment, reading_kwh)
        if self._decoy:
            self._meter.observe(public.moment, xp.number(past.grid_kwh))
        self._last_decoy_kwh = xp.where(reading_kwh == reading_kwh, public.decoy_kwh, self._last_decoy_kwh)
        stored_kwh = xp.known_or(xp.number(past.stored_kwh) - self._reserve_kwh, self._setting.capacity / 2)
        stored_kwh = xp.clamp(stored_kwh, 0.0, self._setting.capacity)
        outlook = partial(self._outlook, public, past.slot, load_kwh)
        self._weighting.observe(outlook, public.moment.calendar, load_kwh, public.chance, self._model, stored_kwh)
        told_kwh = load_kwh - DECOY_AS_LOAD * public.decoy_kwh
        self._load_features.observe(xp.number(past.slot), told_kwh)
        for expert in self._experts:
            expert.observe(past.slot, told_kwh)
        if self._requirements:
            self._requirements.observe(past.load_kwh, past.grid_kwh)
        self._public = self._draw = None

    def weights(self) -> dict[str, Floats]:
        return {expert.name: weight for expert, weight in zip(self._experts, self._weighting.weights, strict=True)}

    def leaked_bits(self) -> Floats:
        return self._bound.take()

    def _public_at(self, start_s: Floats, slot: Ints) -> Public:
        if self._public is None or self._public.start != start_s.tobytes():
            xp, moment = self._xp, self._timetable.at(start_s, slot)
            prior, features = self._model.forecast(moment)
            decoy_kwh = 0.0
            if self._decoy:
                added_kwh, factor = map(xp.number, self._decoy.at(slot, self._meter.history, prior, moment.calendar))
                decoy_kwh, prior = as_metered(added_kwh), prior._replace(width=prior.width * factor)
            chance = xp.number(self._chances.at(start_s.astype(np.int64) // self._settings.interval_s))
            self._public = Public(start_s.tobytes(), moment, Forecast(prior, features), decoy_kwh, chance)
            self._draw = None
        return self._public

    def _outlook(self, public: Public, slot: Ints, load_kwh: Number) -> Outlook:
        return Outlook(slot, public.moment, *self._load_features.outlook(self._xp.number(slot), load_kwh))

    def _position(self, now: Situation, public: Public) -> Position:
        """The reach is the whole interval's. What is left of it by now depends on the draw, and would reveal that."""
        xp, setting, site, hours = self._xp, self._setting, self._settings.site, self._settings.interval_h
        load_kwh, stored_kwh = xp.number(now.load_kwh), xp.number(now.stored_kwh) - self._reserve_kwh
        actual = setting
        if now.power_kw:
            actual = actual._replace(
                most_in=xp.number(now.power_kw[0]) * hours, most_out=xp.number(now.power_kw[1]) * hours
            )
        if now.maintenance:
            actual = actual._replace(
                capacity=setting.capacity + self._headroom_kwh * xp.number(now.maintenance.balancing)
            )
        lowest_kwh, highest_kwh = actual.reach(load_kwh, stored_kwh, xp)
        most_kwh = site.fuse_kw * len(site.battery_phases) * hours if site.grid_charging else xp.maximum(load_kwh, 0.0)
        highest_kwh = xp.clamp(most_kwh, lowest_kwh, highest_kwh)
        lowest_kwh = xp.clamp(-site.export_limit_kw * hours, lowest_kwh, highest_kwh)
        if now.maintenance:
            asked_kwh = xp.clamp(xp.number(now.maintenance.highest_kwh), lowest_kwh, highest_kwh)
            slack_kwh = xp.where(xp.number(now.maintenance.resting), RESTING_SLACK_KWH, np.inf)
            lowest_kwh = xp.maximum(lowest_kwh, asked_kwh - slack_kwh)
            highest_kwh = xp.minimum(highest_kwh, asked_kwh + slack_kwh)
        last_kwh = xp.number(now.last_grid_kwh) + public.decoy_kwh - self._last_decoy_kwh
        return Position(load_kwh, last_kwh, xp.clamp(stored_kwh, 0.0, setting.capacity), lowest_kwh, highest_kwh)

    def _maintenance_cost(self, maintenance: MaintenanceRequest) -> Cost:
        xp = self._xp
        lowest_kwh, highest_kwh, firmness = map(
            xp.number, (maintenance.lowest_kwh, maintenance.highest_kwh, maintenance.firmness)
        )
        stiffness = MAINTENANCE_STIFFNESS * firmness**2
        return lambda reading: stiffness * (reading - xp.clamp(reading, lowest_kwh, highest_kwh)) ** 2


def _less(at: Position, decoy_kwh: Number) -> Position:
    load, last, stored, lowest, highest = at
    return Position(load - DECOY_AS_LOAD * decoy_kwh, last - decoy_kwh, stored, lowest - decoy_kwh, highest - decoy_kwh)


def _with_decoy(cost: Cost, decoy_kwh: Number, reading_kwh: Number) -> Number:
    return cost(reading_kwh + decoy_kwh)


def smooth(homes: Homes) -> Policy | InstantRule:
    return _for_cost_alone(homes) or Smooth(homes)


def mask(homes: Homes) -> Policy | InstantRule:
    return _for_cost_alone(homes) or Smooth(homes, Decoy(homes))


def _for_cost_alone(homes: Homes) -> Policy | InstantRule | None:
    """At a cost weight of 1 nothing is left to hide, and the cheapest plan can be found exactly."""
    from controller.core.baselines.price_led import PriceLed
    from controller.core.baselines.rules import SelfConsumption

    if np.any(np.less(homes.settings.cost_weight, 1)):
        return None
    return PriceLed(homes) if homes.settings.tariff else SelfConsumption(homes)
