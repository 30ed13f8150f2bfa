"""The protocols that every meter and battery speaks. Each method may raise `DeviceError`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from firmware_bridge.formula import Values

PLAUSIBLE_POWER_W = 60_000.0
"""Above any home's connection (3 x 80 A is 55 kW), and below the 65,535 of a torn or unsigned word."""


@dataclass(frozen=True)
class MeterReading:
    power_w: float
    """Net over the phases, + is import."""
    phases_w: tuple[float, ...] = ()
    """L1 to L3, or empty if the meter does not tell."""
    fresh: bool = True
    """Whether this is another sample than the previous `read` gave."""
    age_s: float = 0.0
    """Time since the sample was first seen. A polled meter stamps none, so it counts from the last change."""


class Control(StrEnum):
    """Who steers the battery, by its own registers."""

    FREE = "free"
    """We have not taken control, or have handed it back."""
    HELD = "held"
    LOST = "lost"
    """The device fell back by itself, after a timeout or a reboot. `take_control` arms it again."""
    OVERWRITTEN = "overwritten"
    """A register holds a value that is neither ours nor the device's fallback: there is a second controller."""


@dataclass(frozen=True)
class BatteryReading:
    """None stands for what the profile cannot tell."""

    power_w: float
    """On the AC side, + is charging."""
    soc_percent: float
    control: Control = Control.FREE
    max_charge_w: float | None = None
    """What the device allows now. It is 0 at the top of the device's own charge window."""
    max_discharge_w: float | None = None
    """Likewise, and 0 at the bottom."""
    solar_w: float | None = None
    grid_down: bool | None = None
    calibrating: bool | None = None
    """Whether the device is charging of its own accord, to calibrate or to protect its cells."""
    min_soc_percent: float | None = None
    max_soc_percent: float | None = None
    """The charge window that is set on the device itself."""
    warnings: tuple[str, ...] = ()
    """What the installer should change, though steering goes on. They hold no reading."""


class Storage(StrEnum):
    """What a write does to the device's flash."""

    VOLATILE = "volatile"
    """Documented as held in RAM."""
    REPEATED = "repeated"
    """The maker's protocol asks for it to be written over and over."""
    UNKNOWN = "unknown"
    STORED = "stored"

    @property
    def may_wear(self) -> bool:
        return self in (Storage.UNKNOWN, Storage.STORED)


WriteBudget = Callable[[str, Storage], bool]
"""Asked, with the register's name, before each write that may wear flash. It counts the write, or refuses it."""

Settings = Values
"""The owner's values of the registers that taking control changes, by name. Fit for JSON."""


class Meter(Protocol):
    def read(self) -> MeterReading: ...


class Battery(Protocol):
    def read(self) -> BatteryReading: ...

    def owner_settings(self) -> Settings:
        """Check that the device can be controlled, and read what `hand_back` must restore. Writes nothing."""

    def take_control(self) -> None:
        """Arm the device's timeout, if it has one, and enter remote control. Follow it with a `command`."""

    def command(self, setpoint_w: float) -> None:
        """Send AC battery power or a grid target, whichever the profile `takes`.

        Call it every tick: it writes what has changed, and refreshes what the device's timeout needs. A slow
        battery is sent one command in each `command_period_s` of its profile; only a stop goes out sooner.
        """

    def hand_back(self, settings: Settings) -> None:
        """Return the battery to its own control, and return only once its registers confirm that.

        Needs no earlier call on this object and no budget. Settings that are missing get the maker's defaults.
        """
