"""What the service publishes after each tick. It is immutable, so any thread may hold it."""

from dataclasses import dataclass, field
from enum import StrEnum

from controller.service.faults import Fault
from controller.service.store import Cost


class Mode(StrEnum):
    STEERING = "steering"
    STOOD_DOWN = "stood-down"
    PAUSED = "paused"
    READ_ONLY = "read-only"
    LENT = "lent"
    """A technician's command has the devices."""


class Protection(StrEnum):
    FULL = "full"
    PARTIAL = "partial"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class Readings:
    """The secret: each of these helps to work out the true load."""

    load_w: float
    grid_w: float
    battery_w: float
    soc_percent: float
    command_w: float
    """Guarded battery power. It is sent only while steering."""


@dataclass(frozen=True, slots=True)
class Event:
    time_s: float
    fault: Fault


@dataclass(frozen=True, slots=True)
class Status:
    time_s: float
    mode: Mode
    protection: Protection
    reason: str
    """One sentence on why. While steering, it, `protection` and `limit` change with the load, so they tell of it."""
    limit: str | None = None
    """The name of the `Limit` that the battery stands at."""
    fault: Fault | None = None
    holds_battery: bool = False
    """Whether a hand-back is owed."""
    warnings: tuple[str, ...] = ()
    """What is wrong without stopping the steering."""
    events: tuple[Event, ...] = ()
    """The latest faults, oldest first."""
    readings: Readings | None = None
    weights: dict[str, float] = field(default_factory=dict)
    cost: Cost | None = None
    lag_s: float | None = None
    meter_period_s: float | None = None
    tick_s: float = 0.0
    """How long the tick took."""
