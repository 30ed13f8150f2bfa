"""The controller's input and output for one tick."""

from dataclasses import dataclass
from enum import IntFlag

from models.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The homes at one instant. A row whose load or charge is NaN has no data, and its battery idles."""

    time_s: Floats
    """Unix time. Rows may differ by whole meter intervals."""
    utc_offset_s: Floats
    """The site's clock minus UTC."""
    hold_s: float
    """The longest that the answering command will stay in force, and that this load is taken to last."""
    load_kw: Floats
    """Grid power minus battery power, both of the same instant."""
    battery_kw: Floats
    """Measured, never the commanded value."""
    stored_kwh: Floats
    """Above the bottom of the charge window. It may lie outside the window."""
    charge_limit_kw: Floats | None = None
    """What the device allows now, where it says."""
    discharge_limit_kw: Floats | None = None
    phase_load_kw: Floats | None = None
    """The load by phase, (homes, phases), where the meter reports it."""
    solar_kw: Floats | None = None
    big_load_kw: Floats | None = None
    """A second meter's reading of a load that is to pass through, such as a car charger."""


class Limit(IntFlag):
    """What can hold a command back. An earlier limit overrules a later one."""

    NO_DATA = 1
    RATING = 2
    CHARGE_WINDOW = 4
    RESERVE = 8
    NO_EXPORT = 16
    FUSE = 32
    EXPORT_LIMIT = 64
    NO_GRID_CHARGING = 128


@dataclass(frozen=True, slots=True)
class Command:
    """Guarded battery power. A device that takes a grid target is sent the load plus this."""

    battery_kw: Floats
    wanted_kw: Floats
    """What was asked for before the guard."""
    binding: Ints
    """The `Limit` that changed the power last, or 0."""
    yielded: Ints
    """The `Limit`s that the power breaks because an earlier one overruled them."""
