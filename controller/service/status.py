"""What the service publishes after each tick. It is immutable, so any thread may hold it."""

from dataclasses import dataclass, field
from enum import StrEnum

from controller.service.events import Event
from controller.service.faults import ActiveFault, Cause
from controller.service.store import BillSoFar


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


class Exposure(StrEnum):
    """Why the protection is not full."""

    NOT_STEERING = "not-steering"
    POLICY = "policy"
    UNPROVEN = "unproven"
    EMPTY = "empty"
    FULL = "full"
    LIMIT = "limit"
    """`Status.limit` names it."""
    CAPPED = "capped"
    BIG_LOAD = "big-load"
    PULSING_LOAD = "pulsing-load"
    OFF_TARGET = "off-target"
    LOAD_SHOWN = "load-shown"
    SLOW_METER = "slow-meter"
    SLOW_LOOP = "slow-loop"


@dataclass(frozen=True, slots=True)
class LiveReadings:
    """The secret: each of these helps to work out the true load."""

    load_w: float
    grid_w: float
    battery_w: float
    soc_percent: float
    command_w: float
    """Guarded battery power. It is sent only while steering."""
    passing_w: float = 0.0
    """The part of the load that is too big to hide, and is left to the grid."""
    solar_w: float | None = None
    """Generation, where the inverter reports it. The load is net of it."""
    is_stale: bool = False
    """Whether the meter has repeated itself for so long that it may be frozen."""


@dataclass(frozen=True, slots=True)
class Status:
    time_s: float
    mode: Mode
    protection: Protection
    reason: str
    """One sentence on why. While steering, it, `protection` and the next three change with the load, and tell of it."""
    exposure: Exposure | None = None
    limit: str | None = None
    """The name of the `Limit` that the battery stands at."""
    yielded: tuple[str, ...] = ()
    """The names of the `Limit`s that the battery cannot keep, because a more important one overrules them."""
    fault: ActiveFault | None = None
    holds_battery: bool = False
    """Whether a hand-back is pending."""
    balancing: bool = False
    """Whether the battery may charge past its window, to balance its cells."""
    warnings: tuple[str, ...] = ()
    """What is wrong without stopping the steering."""
    events: tuple[Event, ...] = ()
    """The latest faults, oldest first."""
    readings: LiveReadings | None = None
    weights: dict[str, float] = field(default_factory=dict)
    leaked_bits_per_day: float | None = None
    """The policy's upper bound on what the readings told of the load, over the last 24 hours. It is secret too."""
    cost: BillSoFar | None = None
    currency: str = ""
    lag_s: float | None = None
    dead_time_s: float | None = None
    """From a command until the meter shows it."""
    meter_period_s: float | None = None
    tick_s: float = 0.0
    """How long the tick took."""
    hand_back_failed: bool = False
    """Whether the battery should be back under its own control, and is not."""
    write_budget_low: bool = False
    version: str | None = None
    policy: str | None = None

    @property
    def exposed_by(self) -> str | None:
        """In one word, why the protection is not full."""
        if self.protection is Protection.FULL:
            return None
        if self.mode not in (Mode.STEERING, Mode.STOOD_DOWN):
            return self.mode
        if self.fault or self.mode is Mode.STOOD_DOWN:
            return self.fault.cause if self.fault else Cause.STARTING
        return self.limit.lower().replace("_", "-") if self.exposure is Exposure.LIMIT and self.limit else self.exposure
