"""The experts. Each runs once a decision, and answers with a parabola: what each reading would cost later.

A parabola is cheap to search. A network's own output would be a staircase in int8, on which a simplex stalls.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from controller.core.policy import Homes
from controller.core.settings import Settings
from controller.core.smooth.public import Forecast, Moment
from models.arrays import Floats, Ints, Math, Number
from models.load_features import Expected
from models.networks import FLAT_RATE, GENERAL, SMOOTHING, Network
from models.prior import Setting
from models.steering import FutureCost, Position, Stage, position_features

SPECIALIST_TRUST = 100.0


class Outlook(NamedTuple):
    """What is known of one interval, whatever the battery has done."""

    slot: Ints
    moment: Moment
    load_context: Floats
    expected: Expected


class ExpertInput:
    """All that an expert decides from."""

    def __init__(
        self, outlook: Outlook, forecast: Forecast, at: Position, stage: Stage, setting: Setting, xp: Math
    ) -> None:
        self.outlook, self.prior, self.at, self.stage, self.setting, self.xp = (
            outlook,
            forecast.prior,
            at,
            stage,
            setting,
            xp,
        )
        secret = xp.features(position_features(at, stage, forecast.prior, setting, outlook.expected, xp))
        self.features = np.concatenate(
            [outlook.moment.context, outlook.load_context, forecast.features, secret], axis=1
        )


class Expert(ABC):
    name: str
    trust: Number = 1.0
    """Its weight, relative to the others', before any has been tried. It may differ between homes."""
    is_specialist = False
    """Whether it knows only homes with one price and no solar."""

    @abstractmethod
    def advise(self, inputs: ExpertInput) -> FutureCost: ...

    def observe(self, slot: Ints, load_kwh: Number) -> None:  # noqa: B027 - an expert need not learn
        """Learn from a finished interval. NaN is a gap."""


class SteeringNetwork(Expert):
    """Trained across many homes on the objective itself, so it has learnt what reserve the unforeseen needs."""

    def __init__(self, name: str, network: Network, trust: Number) -> None:
        self.name, self._network, self.trust, self.is_specialist = name, network, trust, name != GENERAL

    def advise(self, inputs: ExpertInput) -> FutureCost:
        at, stage, xp = inputs.at, inputs.stage, inputs.xp
        outputs = xp.numbers(self._network(inputs.features))
        return FutureCost.of(outputs, at, stage, inputs.prior, inputs.setting, inputs.outlook.expected, xp)


def steering_networks(networks: Mapping[str, Network], settings: Settings) -> list[SteeringNetwork]:
    """Those of `networks` that suit the settings. A specialist is trusted more, until a home's trials say otherwise."""
    draws = np.greater(settings.veil_strength, 0)
    trusts = {GENERAL: 1.0, FLAT_RATE: SPECIALIST_TRUST * draws, SMOOTHING: SPECIALIST_TRUST * ~draws}
    suited = [name for name, trust in trusts.items() if name in networks and np.any(trust)]
    return [SteeringNetwork(name, networks[name], trusts[name]) for name in suited]


class PointForecast(Expert):
    """A researcher's forecaster.

    If the reading were held, its forecast might take the battery past empty or full by an excess `e`, `h` steps ahead.
    The smoothest way to make that up is a ramp, whose roughness is `e² / (1² + ... + h²)`, and each unit more on the
    reading takes `h + 1` off the excess. The future costs what the worst excess on each side does.
    """

    trust = 0.2
    LOOK_AHEAD_H = np.array([0.5, 1, 2, 3, 5, 8, 12, 18])

    def __init__(self, name: str, homes: Homes) -> None:
        from controller.core.framework.panel import Panel  # It brings the int8 exporter, which is large.

        self.name, per_day = name, homes.settings.per_day
        self._steps = h = np.unique(np.ceil(self.LOOK_AHEAD_H * per_day / 24).astype(int))[:, None]
        self._root_ramp = np.sqrt(h * (h + 1) * (2 * h + 1) / 6)
        self._panels = [Panel({name: homes.forecasters[name]}, per_day, h.max()) for _ in homes.keys]

    def observe(self, slot: Ints, load_kwh: Number) -> None:
        for panel, *record in zip(self._panels, slot.tolist(), np.atleast_1d(load_kwh).tolist(), strict=True):
            panel.observe(*record)

    def advise(self, inputs: ExpertInput) -> FutureCost:
        at, stage, xp = inputs.at, inputs.stage, inputs.xp
        rows = zip(self._panels, inputs.outlook.slot.tolist(), np.atleast_1d(at.load).tolist(), strict=True)
        drawn_kwh = np.array([panel.records(*record)[0] for panel, *record in rows]).cumsum(axis=1).T[self._steps[:, 0]]
        left_kwh = at.stored + (self._steps + 1) * stage.centre - drawn_kwh
        excesses = np.array([-left_kwh, left_kwh - inputs.setting.capacity]) / self._root_ramp
        worst = np.maximum(excesses.max(axis=1), 0.0)
        root_stiffness = ((self._steps + 1) / self._root_ramp)[excesses.argmax(axis=1), 0] * (worst > 0)
        stiffness = np.square(root_stiffness).sum(axis=0) + 1e-9
        move = np.subtract(*(root_stiffness * worst)) / stiffness
        width = inputs.prior.width * inputs.setting.randomness
        return FutureCost(stage.stiffness * xp.number(stiffness), stage.centre + xp.number(move), width)
