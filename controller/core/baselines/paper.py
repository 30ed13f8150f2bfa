"""Laforet's use case 1: the framework with a battery's limits and smoothness as its requirements.

The plan is made for a lossless battery, for which it is exact, and its first step is applied to the real one.
"""

import math
from functools import partial

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.framework.ensemble import Ensemble
from controller.core.framework.problem import Past
from controller.core.framework.requirements import Requirement, charge_window, no_export, power_limit, smoothness
from controller.core.policies.one_home import EachHome, Ended, HomePolicy, HomeSetup, Now
from controller.core.policy import Homes, Policy
from models.forecasters import FORECASTERS, Forecasters


def battery_requirements(battery: BatterySpec, interval_h: float) -> list[Requirement]:
    return [
        *power_limit(battery.charge_kw * interval_h, battery.discharge_kw * interval_h),
        *charge_window(battery.reserve_kwh, battery.capacity_kwh),
        no_export(),
        smoothness(),
    ]


class EnsemblePolicy(HomePolicy):
    def __init__(self, home: HomeSetup, forecasters: Forecasters, aggregate: bool = False) -> None:
        super().__init__(home)
        requirements = battery_requirements(home.battery, home.settings.interval_h)
        self._ensemble = Ensemble(requirements, home.settings.per_day, forecasters, aggregate=aggregate)
        self._before: Past | None = None

    def decide(self, now: Now) -> float:
        action_kwh = self._ensemble.decide(now.slot, now.load_kwh, self._past(now.last_grid_kwh, now.stored_kwh))
        return float(np.clip(now.load_kwh + action_kwh, now.lowest_kwh, now.highest_kwh))

    def observe(self, past: Ended) -> None:
        after = (
            self._before if math.isnan(past.grid_kwh + past.stored_kwh) else self._past(past.grid_kwh, past.stored_kwh)
        )
        if before := self._before or after:
            self._ensemble.observe(past.slot, past.load_kwh, before)
        self._before = after

    def weights(self) -> dict[str, float]:
        return dict(zip(self._ensemble.panel.forecasters, self._ensemble.weights.tolist(), strict=True))

    def _past(self, grid_kwh: float, stored_kwh: float) -> Past:
        battery = self.home.battery
        return self._ensemble.problem.beginning(
            grid_kwh, min(max(stored_kwh, battery.reserve_kwh), battery.capacity_kwh)
        )


def paper(homes: Homes) -> Policy:
    return EachHome(homes, partial(EnsemblePolicy, forecasters={**FORECASTERS, **homes.forecasters}))


def aggregate(homes: Homes) -> Policy:
    return EachHome(homes, partial(EnsemblePolicy, forecasters={**FORECASTERS, **homes.forecasters}, aggregate=True))


def single(homes: Homes) -> Policy:
    name = homes.settings.policy.removeprefix("single:")
    return EachHome(homes, partial(EnsemblePolicy, forecasters={name: {**FORECASTERS, **homes.forecasters}[name]}))
