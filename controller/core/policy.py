"""What a policy is told, and what it answers.

A *slot* numbers the meter intervals on the site's clock, from 1970-01-01 00:00. It is for daily and weekly patterns:
it repeats or skips when the clocks change, and skips after an outage.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from controller.core.battery import Batteries
from controller.core.settings import Settings
from controller.core.snapshot import Snapshot
from models.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from controller.core.framework.requirements import Requirement
    from models.forecasters import Forecaster

BITS_KEPT = 2048


@dataclass(frozen=True)
class Homes:
    """The batch that a policy is built for."""

    batteries: Batteries
    settings: Settings
    keys: Sequence[int]
    """Each home's only source of randomness: a secret on a gateway, derived from the seed in a simulation."""
    forecasters: Mapping[str, Callable[[], "Forecaster"]] = field(default_factory=dict)
    """Researchers' own, for the policies that use forecasts."""
    requirements: Sequence["Requirement"] = ()
    """Users' own, for the default policy."""


@dataclass(frozen=True, slots=True)
class Interval:
    """A finished meter interval. The energies are NaN where too little of it was measured."""

    start_s: Floats
    slot: Ints
    load_kwh: Floats
    grid_kwh: Floats
    stored_kwh: Floats
    """At its end."""
    passed_kwh: Floats | float = 0.0
    """Big loads that passed through. They are in neither `load_kwh` nor `grid_kwh`, but the meter counted them."""
    aside_kwh: Floats | float = 0.0
    """What the battery took on their account. It is not in `grid_kwh` either, and the meter counted it."""


class MaintenanceRequest(NamedTuple):
    """The readings that battery maintenance asks for."""

    lowest_kwh: Floats
    highest_kwh: Floats
    firmness: Floats
    """From 0, where it asks for nothing, to 1."""
    balancing: Bools
    """Where the battery may charge past its window."""
    resting: Bools
    """Where the home stands empty, and one reading is asked for."""


@dataclass(frozen=True, slots=True)
class Situation:
    """The meter interval in progress. No value is NaN: rows without data get stand-ins, and their answer is unused."""

    start_s: Floats
    slot: Ints
    load_kwh: Floats
    """So far, plus an estimate of the rest."""
    last_grid_kwh: Floats
    """The latest known reading."""
    stored_kwh: Floats
    """At the interval's start."""
    lowest_kwh: Floats
    """The range of readings that the battery can still bring about."""
    highest_kwh: Floats
    power_kw: tuple[Floats, Floats] | None = None
    """The most that the battery can really take and give, if that is not its ratings."""
    maintenance: MaintenanceRequest | None = None


class Policy(ABC):
    """Chooses what the meter should read. All that it learns comes through `observe`, so history rebuilds it."""

    weighs_maintenance = False
    """Whether its answer allows for `Situation.maintenance`. If not, the planner moves the answer."""

    @abstractmethod
    def decide(self, now: Situation) -> Floats:
        """The grid energy to aim for, or NaN to keep the last aim. Called once or many times in an interval."""

    def observe(self, past: Interval) -> None:  # noqa: B027 - a policy need not learn
        """Learn from an interval that has just ended."""

    def weights(self) -> dict[str, Floats]:
        """Each expert's present share in the decision."""
        return {}

    def leaked_bits(self) -> Floats | None:
        """If it has a bound on leaked bits, what each interval since the last call adds: (intervals, homes).

        Only the latest `BITS_KEPT` intervals are given, so that relearning a long history takes no memory.
        """
        return None


class InstantRule(ABC):
    """A rule that sets battery power from the present instant alone, as an inverter's own modes do."""

    @abstractmethod
    def power_kw(self, now: Snapshot) -> Floats: ...
