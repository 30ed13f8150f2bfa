"""Lets a policy be written for one home, in plain numbers, and still serve a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from controller.core.battery import BatterySpec
from controller.core.policy import Homes, Interval, Policy, Situation
from controller.core.settings import Settings
from models.arrays import Floats


@dataclass(frozen=True)
class HomeSetup:
    battery: BatterySpec
    settings: Settings
    rng: np.random.Generator


class Now(NamedTuple):
    """One row of a `Situation`."""

    start_s: float
    slot: int
    load_kwh: float
    last_grid_kwh: float
    stored_kwh: float
    lowest_kwh: float
    highest_kwh: float


class Ended(NamedTuple):
    """One row of an `Interval`."""

    start_s: float
    slot: int
    load_kwh: float
    grid_kwh: float
    stored_kwh: float


class HomePolicy(ABC):
    """`Policy` for one home. A replay can set its public class attributes, and the keywords of its `__init__`."""

    def __init__(self, home: HomeSetup) -> None:
        self.home = home

    @abstractmethod
    def decide(self, now: Now) -> float:
        """The grid energy to aim for in kWh, or NaN to keep the last aim. Called once or many times in an interval."""

    def observe(self, past: Ended) -> None:  # noqa: B027 - a policy need not learn
        """Learn from an interval that has just ended."""

    def weights(self) -> dict[str, float]:
        return {}


class NoNumberError(TypeError):
    """A policy's `decide` gave something other than a number."""

    def __init__(self, policy: HomePolicy, answer: object) -> None:
        given = "nothing" if answer is None else f"a {type(answer).__name__}"
        super().__init__(f"it returned {given}, and must return the meter reading to aim for, in kWh")
        self.policy = type(policy)


MakePolicy = Callable[[HomeSetup], HomePolicy]


class EachHome(Policy):
    def __init__(self, homes: Homes, make: MakePolicy | Sequence[MakePolicy]) -> None:
        """`make` serves every home, or has an item for each."""
        makers = [make] * len(homes.keys) if callable(make) else make
        self._policies = [
            maker(HomeSetup(battery, homes.settings, np.random.default_rng(key)))
            for maker, battery, key in zip(makers, homes.batteries.specs, homes.keys, strict=True)
        ]

    def decide(self, now: Situation) -> Floats:
        rows = zip(self._policies, _rows(now, Now._fields), strict=True)
        return np.array([_aim_kwh(policy, Now(*row)) for policy, row in rows])

    def observe(self, past: Interval) -> None:
        for policy, row in zip(self._policies, _rows(past, Ended._fields), strict=True):
            policy.observe(Ended(*row))

    def weights(self) -> dict[str, Floats]:
        each = [policy.weights() for policy in self._policies]
        return {name: np.array([weights[name] for weights in each]) for name in each[0]}


def _aim_kwh(policy: HomePolicy, now: Now) -> float:
    answer = policy.decide(now)
    try:
        return float(answer)
    except (TypeError, ValueError):
        raise NoNumberError(policy, answer) from None


def _rows(batch: Situation | Interval, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    return zip(*(getattr(batch, name).tolist() for name in names), strict=True)
